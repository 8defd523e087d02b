"""French."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "fr",
    sample="Votre commande sera prête dans quelques minutes.",
    acknowledgements=listed(
        "oui, ouais, d'accord, d'acc, entendu, bien, très bien, bien sûr, bon, c'est bon, voilà, c'est ça,"
        " c'est vrai, exact, exactement, tout à fait, effectivement, en effet, absolument, je vois, je comprends,"
        " compris, ça marche, parfait, super, génial, merci, merci beaucoup, continuez, allez-y, euh"
    ),
    objections=listed(
        "non, nan, mais non, ah non, pas du tout, pas ça, attends, attendez, arrête, arrêtez, un instant,"
        " un moment, une seconde, une minute, ça suffit, c'est faux"
    ),
    presence_checks=listed(
        "allô, allo, vous êtes là, vous êtes toujours là, êtes-vous là, tu es là, tu es toujours là,"
        " il y a quelqu'un, vous m'entendez, m'entendez-vous, tu m'entends"
    ),
    abbreviations=listed("env, av, bd, ste, p.ex"),
    titles=listed("m, mm, prof"),
    number_words=True,
)
