"""Romanian."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "ro",
    acknowledgements=listed(
        "da, bine, foarte bine, sigur, desigur, exact, corect, așa, așa e, înțeleg, am înțeles, de acord,"
        " în regulă, perfect, super, mulțumesc, mersi, îhî"
    ),
    objections=listed(
        "nu, ba nu, stai, stați, așteaptă, așteptați, oprește, opriți, un moment, o clipă, ajunge., greșit"
    ),
    presence_checks=listed("alo, mai sunteți acolo, ești acolo, mă auziți, mă auzi"),
)
