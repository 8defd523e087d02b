"""Cantonese."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "yue",
    spaced=False,
    acknowledgements=listed(
        "係, 系, 係呀, 係啊, 係嘅, 好呀, 好嘅, 好啦, 對, 啱, 得, 冇錯, 冇問題, 可以, 明, 明白, 知道, 收到,"
        " 唔該, 多謝, 繼續"
    ),
    objections=listed("唔係, 唔系, 唔好, 唔得, 唔啱, 唔要, 唔使, 等等, 等陣, 等一陣, 等一下, 咪住, 錯咗, 夠喇"),
    presence_checks=listed("哈佬, 喺唔喺度, 聽唔聽到, 有冇人"),
)
