"""How a label of a voice is shown to listeners, the same in every suite."""

from stepeval_ext.suites.common.text import has_chinese

# These would be unclear as a judge gets them.
_REWORDED = {
    "natural": ("Neutral", "中性"),
    "normal": ("Ordinary, or another style", "普通，或其他风格"),
    "none": ("There is none in the clip", "音频中没有"),
    "fear": ("Fearful", "害怕"),
    "child": ("Like a child", "像小孩子"),
    "older": ("Like an older person", "像中老年人"),
    "recite": ("Like a poetry recital", "朗诵"),
    "generous": ("Bold and hearty", "豪爽"),
    "act_coy": ("Coquettish and playful", "撒娇"),
    "young or middle-aged": ("Young or middle-aged", "中青年"),
}


def label_words(label: str, spellings: str = "") -> dict[str, str]:
    """Return a label by language. `spellings` are its other names, separated by spaces."""
    english = label.replace("_", " ").capitalize()
    chinese = next(filter(has_chinese, spellings.split()), english)
    english, chinese = _REWORDED.get(label, (english, chinese))
    return {"en": english, "zh": chinese}
