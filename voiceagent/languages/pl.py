"""Polish, in which "no" is "yeah"."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "pl",
    sample="Twoje zamówienie będzie gotowe za kilka minut.",
    acknowledgements=listed(
        "tak, no, dobrze, dobra, okej, jasne, pewnie, oczywiście, rozumiem, właśnie, dokładnie, racja, prawda,"
        " zgadza się, zgoda, w porządku, super, świetnie, dziękuję, dzięki"
    ),
    objections=listed(
        "nie, czekaj, poczekaj, zaczekaj, proszę poczekać, proszę zaczekać, chwila, chwileczkę, moment, stój,"
        " przestań, dość, wystarczy"
    ),
    presence_checks=listed("halo, jesteś tam, jest tam ktoś, słyszysz mnie, słychać mnie, czy mnie słychać"),
    dotted_ordinals=True,
)
