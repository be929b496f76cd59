# The benchmark's labels in ordinary words, for the models that take free text.
# A change here changes their requests: increase the version of each such profile.
happy: {en: happy, zh: 开心}
sad: {en: sad, zh: 伤心}
angry: {en: angry, zh: 生气}
fear: {en: fearful, zh: 害怕}
surprised: {en: surprised, zh: 惊讶}
child: {en: like a young child, zh: 小孩子}
older: {en: like an elderly person, zh: 老年人}
exaggerated: {en: exaggerated and theatrical, zh: 夸张}
recite: {en: like a poetry recital, zh: 朗诵}
generous: {en: bold and hearty, zh: 豪爽}
act_coy: {en: coquettish and playful, zh: 撒娇}
whisper: {en: whispered, zh: 耳语}
