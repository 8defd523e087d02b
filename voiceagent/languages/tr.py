"""Turkish."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "tr",
    sample="Siparişiniz birkaç dakika içinde hazır olacak.",
    acknowledgements=listed(
        "evet, tamam, tamamdır, peki, olur, tabii, tabi, tabii ki, elbette, anladım, anlıyorum, doğru, aynen,"
        " kesinlikle, iyi, güzel, harika, süper, teşekkürler, teşekkür ederim, sağ ol, sağ olun, devam et, hı,"
        " hıhı, hım"
    ),
    objections=listed(
        "hayır, hayir, cık, yok, olmaz, dur, durun, bekle, bekleyin, bir dakika, bir saniye, yeter, yanlış"
    ),
    presence_checks=listed("alo, orada mısın, orada mısınız, beni duyuyor musun, beni duyuyor musunuz"),
    abbreviations_before_numbers=listed("no"),
    dotted_ordinals=True,
)
