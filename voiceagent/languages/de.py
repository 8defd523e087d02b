"""German."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "de",
    sample="Ihre Bestellung ist in wenigen Minuten fertig.",
    acknowledgements=listed(
        "ja, jaja, jawohl, jo, jep, genau, richtig, stimmt, das stimmt, gut, sehr gut, klar, alles klar, na klar,"
        " in ordnung, verstehe, ich verstehe, verstanden, ach, ach so, achso, ah so, natürlich, sicher, gerne,"
        " gern, super, prima, toll, schön, perfekt, danke, danke schön, dankeschön, vielen dank, weiter, äh, ähm"
    ),
    objections=listed(
        "nein, nee, ne., nö, stopp, halt., halt mal, halt stopp, warte, warten sie, wart mal, moment,"
        " einen moment, augenblick, einen augenblick, falsch, stimmt nicht, das stimmt nicht, hör auf,"
        " hören sie auf, aufhören, genug"
    ),
    presence_checks=listed(
        "sind sie da, sind sie noch da, sind sie noch dran, bist du da, bist du noch da, noch da,"
        " ist da jemand, hören sie mich, hörst du mich, können sie mich hören, kannst du mich hören"
    ),
    abbreviations_before_numbers=listed("abs, abb, bd, vol, sept, dez"),
    abbreviations=listed(
        "bzw, ca, ggf, evtl, inkl, zzgl, exkl, vgl, sog, z.b, d.h, u.a, hr, frl, dipl, ing, bzgl, gem, geb, mio,"
        " mrd, nr"
    ),
    dotted_ordinals=True,
    number_words=True,
)
