"""Swedish."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "sv",
    acknowledgements=listed(
        "ja, jo, japp, jaha, jaså, javisst, visst, okej, precis, just det, exakt, absolut, självklart, stämmer,"
        " det stämmer, jag förstår, bra, jättebra, fint, toppen, perfekt, tack, tack så mycket, fortsätt"
    ),
    objections=listed("nej, nä, nix, stopp, stanna, vänta, sluta, ett ögonblick, fel, det räcker"),
    presence_checks=listed("hallå, hej, är du där, är du kvar, hör du mig"),
)
