// The page's own texts. Questions and choices come with the test.
const WORDS = {
  title: { en: "Listening test", zh: "听音测试" },
  translate: { en: "Read in", zh: "页面语言" },
  welcome: { en: "Before you start", zh: "开始之前" },
  introduction: {
    en: "You will hear short recordings and answer a question about each. Please use headphones in a quiet place. If you close this page, open it again in the same browser to go on.",
    zh: "您将听到一些简短的录音，并逐一回答问题。请在安静的环境中佩戴耳机。如果中途关闭了页面，用同一浏览器重新打开即可继续。",
  },
  consent: {
    en: "Your answers will be used for research on computer-made audio. They are stored with a participant ID and the time. Taking part is voluntary, and you may stop at any time.",
    zh: "您的回答将用于计算机生成音频的研究，并与参与者编号和作答时间一同保存。参与完全自愿，您可以随时退出。",
  },
  languages: { en: "Which of these languages do you understand well?", zh: "您能熟练听懂以下哪些语言？" },
  agree: { en: "I have read the text above, and I agree to take part.", zh: "我已阅读以上内容，并同意参加。" },
  start: { en: "Start", zh: "开始" },
  goOn: { en: "Go on", zh: "继续" },
  change: { en: "Change the languages that I hear", zh: "更改我能听懂的语言" },
  setup: { en: "Put on your headphones", zh: "请戴上耳机" },
  example: {
    en: "Start at a low volume, play this example, and set a comfortable level. You will hear three noises. The second has a faint tone in it, like a distant whistle. If you cannot hear the tone, check that both ears have sound and that mono or spatial audio is off.",
    zh: "请先调低音量，播放示例，再调到舒适的音量。您将听到三段噪声，第二段中含有微弱的音调，像远处的哨声。如果听不到，请确认双耳都有声音，并关闭单声道或空间音频。",
  },
  exampleClip: { en: "Example", zh: "示例" },
  reference: { en: "Reference", zh: "参考录音" },
  clip: { en: "Recording", zh: "录音" },
  clipA: { en: "Recording A", zh: "录音 A" },
  clipB: { en: "Recording B", zh: "录音 B" },
  play: { en: "Play", zh: "播放" },
  pause: { en: "Pause", zh: "暂停" },
  replay: { en: "Play again", zh: "重播" },
  loading: { en: "Loading…", zh: "正在加载…" },
  waiting: { en: "No connection", zh: "网络已断开" },
  unplayable: { en: "Could not play. Try again", zh: "播放失败，请重试" },
  attention: { en: "A few recordings check your attention. ", zh: "少数录音用于检查您是否专心。" },
  beepsCount: {
    en: "If a recording ends in beeps, ignore the question: count the beeps and choose that number.",
    zh: "如果录音以“嘀”声结尾，请忽略问题：数一数有几声，并选择对应的数字。",
  },
  beepsSide: {
    en: "If a recording ends in beeps, ignore the question and choose that recording.",
    zh: "如果某段录音以“嘀”声结尾，请忽略问题，直接选择该录音。",
  },
  listenFirst: { en: "Listen to the end before you answer.", zh: "请完整听完后再作答。" },
  choose: { en: "Choose an answer.", zh: "请选择一个答案。" },
  next: { en: "Next", zh: "下一步" },
  keys: {
    en: "Keyboard: P plays or pauses, a number chooses, Enter goes on.",
    zh: "键盘操作：P 播放或暂停，数字键选择，回车键进入下一步。",
  },
  thanks: { en: "Thank you", zh: "感谢参与" },
  saved: { en: "An answer to every question is saved. Your completion code is:", zh: "每道题的回答都已保存。您的完成码是：" },
  saving: { en: "Saving your answers. Please keep this page open.", zh: "正在保存您的回答，请不要关闭页面。" },
  sendFile: {
    en: "One last step: download your answers, and send the file to the person who invited you.",
    zh: "最后一步：请下载您的回答，并将文件发送给邀请您的人。",
  },
  download: { en: "Download my answers", zh: "下载我的回答" },
  copy: { en: "Cannot download? Copy this text and send it.", zh: "无法下载？请复制以下文字并发送。" },
  again: { en: "Start again for another person", zh: "换一个人重新开始" },
  confirmAgain: {
    en: "This page will be cleared. Have you kept your file or your completion code?",
    zh: "本页内容将被清除。您是否已保存文件或完成码？",
  },
  noTrials: {
    en: "This test needs one of the languages above. If you know none of them, you cannot take part.",
    zh: "本测试需要您听懂以上至少一种语言，否则无法参加。",
  },
  cannotStart: {
    en: "The test could not start. Check your connection and try again, or tell the person who invited you.",
    zh: "测试无法开始。请检查网络后重试，或联系邀请您的人。",
  },
  offline: {
    en: "There is no connection, but you can go on. Keep this page open: your answers will be sent later.",
    zh: "网络已断开，但您可以继续作答。请不要关闭页面，回答稍后会自动发送。",
  },
  mustWait: {
    en: "Please wait: this recording cannot load without a connection. Keep this page open, and it will try again. Your answers so far are kept.",
    zh: "请稍候：网络已断开，这段录音暂时无法加载。请不要关闭页面，页面会自动重试。已作的回答不会丢失。",
  },
  unsent: {
    en: "Some answers have not reached the server yet. If this lasts, download them below and send the file to the person who invited you.",
    zh: "部分回答尚未传到服务器。如果一直不成功，请在下方下载回答，并将文件发送给邀请您的人。",
  },
  refused: {
    en: "The server no longer takes answers from this page. Download your answers below, and send the file to the person who invited you.",
    zh: "服务器已不再接收本页面的回答。请在下方下载回答，并将文件发送给邀请您的人。",
  },
  answeredTwice: {
    en: "You had already answered a question on another device. That answer counts, and the one given here was not saved.",
    zh: "有一题您已在另一台设备上回答过。以那次回答为准，这里的回答未被保存。",
  },
  cleared: {
    en: "The people who run this test have cleared its earlier answers. Please answer the questions that follow.",
    zh: "测试的组织者已清除此前的回答。请继续回答下面的问题。",
  },
  noStorage: {
    en: "This browser cannot store your progress. Please do not close or reload the page.",
    zh: "本浏览器无法保存进度，请不要关闭或刷新页面。",
  },
};
