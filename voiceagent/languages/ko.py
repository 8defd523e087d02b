"""Korean."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "ko",
    sample="주문하신 것은 몇 분 안에 준비됩니다.",
    acknowledgements=listed(
        "네, 넵, 예, 응, 어, 음, 아, 아하, 그래, 그래요, 그렇죠, 그렇군요, 그렇구나, 그럼요, 맞아, 맞아요,"
        " 맞습니다, 알겠습니다, 알겠어요, 알았어, 알았어요, 좋아, 좋아요, 좋습니다, 오케이, 감사합니다, 고맙습니다,"
        " 고마워, 고마워요"
    ),
    objections=listed("아니, 아뇨, 아냐, 아닙니다, 안 돼, 안돼, 잠깐, 잠시만, 그만, 멈춰, 기다려, 스톱, 틀렸"),
    presence_checks=listed("여보세요, 들리세요, 들리나요, 들려요, 계세요, 거기 계세요, 듣고 계세요"),
)
