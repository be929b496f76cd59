# What listeners read, as [English, Chinese]. A judge's prompt is written for a model, so each
# question here asks the same in a few words.
questions:
  label:
    - How does the voice sound? Go by the voice, not by what the words mean.
    - 这个声音听起来是怎样的？请根据声音判断，不要考虑文字的含义。
  tags:
    - The text marks sounds in brackets. Can you hear each one, at its place?
    - 文本用方括号标出了一些声音。您能在相应的位置听到每一个声音吗？
  consistency:
    - Does the way of speaking match this description?
    - 说话的方式与这段描述相符吗？
  cp:
    - The reference is a character speaking. Does the clip have that character's style of words, attitude and delivery? A similar voice alone does not count.
    - 参考录音是某个角色在说话。这段音频的用词、态度和表达方式符合该角色的风格吗？仅仅音色相似不算。
  cq:
    - The reference is what was said to a character, and the clip is the reply. Does the reply's content fit? Ignore how it sounds.
    - 参考录音是别人对角色说的话，这段音频是角色的回答。回答的内容合适吗？请不要考虑声音本身。

ratings:
  tags:
    "1": ["None is there, or all are in the wrong place", 全都没有，或位置全都不对]
    "2": ["At least one is missing, misplaced, faint or badly joined", 至少有一个缺失、错位、太弱或衔接不好]
    "3": ["All are clear, in place and smoothly joined", 全都清晰、位置正确、衔接自然]
  consistency:
    "true": ["Yes", 相符]
    "false": ["No", 不相符]
  cp:
    "0": ["Another style or none, or it only repeats the reference", 风格不同或没有风格，或只是重复参考录音]
    "1": ["Some of that style, but it could be someone else", 有一些该风格，但也可能是别人]
    "2": [Clearly that style, 明显是该风格]
  cq:
    "0": ["Off the subject, without sense, or only a repetition", 答非所问、不知所云，或只是重复]
    "1": ["On the subject, but vague, unfinished or against the context", 切题，但含糊、不完整或与情境矛盾]
    "2": ["It responds, makes sense and fits the context", 有回应、合情理、符合情境]
  mos:
    "5": [Excellent, 优]
    "4": [Good, 良]
    "3": [Fair, 中]
    "2": [Poor, 差]
    "1": [Bad, 劣]
  ab:
    a: [A, A]
    b: [B, B]
    same: [About the same, 差不多]

# Other labels are shown as the suite spells them.
labels:
  natural: [Neutral, 中性]
  normal: ["Ordinary, or another style", 普通，或其他风格]
  none: [There is none in the clip, 音频中没有]
  fear: [Fearful, 害怕]
  child: [Like a child, 像小孩子]
  older: [Like an older person, 像中老年人]
  recite: [Like a poetry recital, 朗诵]
  generous: [Bold and hearty, 豪爽]
  act_coy: [Coquettish and playful, 撒娇]
  young or middle-aged: [Young or middle-aged, 中青年]

# InstructAudio's questions in Chinese. The English ones are the judge's own.
attributes:
  speech:
    gender: 第一位说话人听起来是什么性别？
    age: 第一位说话人听起来多大年纪？
    emotion: 第一位说话人的声音带有哪种情绪？
    style: 第一位说话人以哪种方式说话？
    accent: 第一位说话人带有哪种口音或方言？
    dialogue: 是否有两个或更多的声音轮流说话？
  music:
    genre: 这段音乐属于哪种流派？
    instrument: 哪种乐器最突出？
    gender: 主唱听起来是什么性别？
    age: 主唱听起来多大年纪？
    rhythm: 节拍有多快？
    atmosphere: 这段音乐营造了哪种氛围？

mos:
  quality: ["How good is the sound quality?", 这段音频的音质如何？]
  naturalness: ["How natural does it sound?", 这段音频听起来有多自然？]
  musicality: ["How good is it as music?", 这段音频的音乐性如何？]
  effectiveness:
    - The reference was edited by this instruction. How well was the edit made?
    - 参考录音按这条指令做了编辑。编辑完成得如何？
  preservation:
    - The reference was edited by this instruction. How well was the rest of it kept?
    - 参考录音按这条指令做了编辑。其余内容保留得如何？

ab:
  overall: ["Which do you prefer?", 您更喜欢哪一个？]
  quality: ["Which has the better sound quality?", 哪一个音质更好？]
  naturalness: ["Which sounds more natural?", 哪一个听起来更自然？]
  musicality: ["Which is better as music?", 哪一个音乐性更好？]
  effectiveness:
    - The reference was edited by this instruction. Which makes the edit better?
    - 参考录音按这条指令做了编辑。哪一个编辑完成得更好？
  preservation:
    - The reference was edited by this instruction. Which keeps the rest of it better?
    - 参考录音按这条指令做了编辑。哪一个把其余内容保留得更好？
