"""The word lists of the reply parsers. Forms of one word are merged, but synonyms are not."""

NONE = "None"

# A label, then its other forms and its Chinese names.
SAME_AS = {
    NONE: "none null 无",
    "natural": "neutral 自然 中性",
    "happy": "happiness 开心 高兴 快乐 開心 高興 快樂",
    "sad": "sadness 悲伤 伤心 难过 悲傷 傷心 難過",
    "angry": "anger 愤怒 生气 憤怒 生氣",
    "fear": "fearful afraid 恐惧 害怕 恐懼",
    "surprised": "surprise 惊讶 吃惊 驚訝 吃驚",
    "normal": "正常 普通",
    "serious": "严肃",
    "arrogant": "傲慢",
    "child": "childlike child_like 儿童 兒童 童声",
    "exaggerated": "exaggeration 夸张 誇張",
    "recite": "reciting recitation 朗诵 朗誦",
    "sweet": "甜美",
    "ethereal": "空灵",
    "generous": "豪爽",
    "act_coy": "act_cute acting_cute acting_coy 撒娇 撒嬌",
    "roar": "roaring 吼叫",
    "older": "中老年 老年",
    "whisper": "whispering whispered whisper_asmr asmr 耳语 耳語",
    "murmur": "murmuring 悄悄话",
    # No prompt offers these. They are listed so that a reply with one counts as a verdict.
    "anxious": "焦虑",
    "bored": "boredom 无聊",
    "calm": "平静",
    "confused": "困惑",
    "contempt": "轻蔑",
    "disgusted": "disgust 厌恶",
    "excited": "excitement 兴奋",
    "frustrated": "frustration 沮丧",
    "joyful": "joy",
    "sarcastic": "sarcasm 讽刺",
    "scared": "",
}

# What a judge writes in place of a label when it has no verdict.
NO_VERDICT = frozenset(
    "unknown unclear unsure uncertain undetermined n_a na error label true false "
    "未知 不确定 不知道 无法判断".split()
)

# The words that may surround a label in a clause that clearly states it.
LABEL_CONTEXT = frozenset(
    "a an the this that it its s is are was be to as of in on from by with my i would d say think "
    "he she they his her their speaker voice vocal speech speaking audio clip recording tone "
    "delivery emotion emotional style label answer result final overall main primary dominant "
    "sounds sound seems appears feels expresses expressed conveys conveyed detected identified "
    "classify classified best described very clearly clear definitely quite really "
    "extremely slightly somewhat mildly deeply intensely soft man woman adult person "
    "analysis classification".split()
)
LABEL_CONTEXT_ZH = frozenset(
    "说话人 说话者 这段 这个 该 音频 语音 声音 语气 情绪 情感 风格 标签 答案 结果 听起来 "
    "表达 表现 属于 判断 我认为 非常 十分 很 有点 特别 比较 极其 是 为 的 了 中 出 他 她".split()
)

# The same for a clause that states a rating.
RATING_CONTEXT = frozenset(
    "a an the this it its s is be of as to i would d ll my clip audio sample final overall "
    "score scores scored rating rate rated grade give gets deserves answer point points".split()
)
RATING_CONTEXT_ZH = frozenset(
    "我 给 给出 给予 这段 这个 该 音频 打 评 判 评分 得分 得 分数 分 最终 综合 结果 答案 "
    "为 是 应 应该 只能 的".split()
)
