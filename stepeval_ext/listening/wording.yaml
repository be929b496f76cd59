# The answers and the questions of `mos` and `ab`, as [English, Chinese].
ratings:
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
  request: ["Both were asked for this. Which does it better?", 两者收到的要求如下。哪一个完成得更好？]
  quality: ["Which has the better sound quality?", 哪一个音质更好？]
  naturalness: ["Which sounds more natural?", 哪一个听起来更自然？]
  musicality: ["Which is better as music?", 哪一个音乐性更好？]
  effectiveness:
    - The reference was edited by this instruction. Which makes the edit better?
    - 参考录音按这条指令做了编辑。哪一个编辑完成得更好？
  preservation:
    - The reference was edited by this instruction. Which keeps the rest of it better?
    - 参考录音按这条指令做了编辑。哪一个把其余内容保留得更好？
