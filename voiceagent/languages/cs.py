"""Czech, in which "no" is "yeah"."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "cs",
    acknowledgements=listed(
        "ano, jo, no, dobře, dobrá, jasně, jistě, určitě, samozřejmě, rozumím, chápu, přesně, přesně tak,"
        " správně, v pořádku, fajn, super, výborně, děkuji, děkuju, díky"
    ),
    objections=listed("ne, nikoli, počkat, počkej, počkejte, moment, okamžik, stůj, přestaň, přestaňte, dost., špatně"),
    presence_checks=listed("haló, jste tam, jsi tam, slyšíte mě, slyšíš mě"),
    dotted_ordinals=True,
)
