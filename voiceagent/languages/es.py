"""Spanish."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "es",
    sample="Su pedido estará listo en unos minutos.",
    acknowledgements=listed(
        "sí, si, vale, claro, claro que sí, ya, ya veo, ajá, ujú, bueno, bien, muy bien, está bien, de acuerdo,"
        " entiendo, entendido, exacto, exactamente, eso es, así es, correcto, cierto, por supuesto, dale, listo,"
        " perfecto, genial, gracias, muchas gracias, sigue, siga, eh"
    ),
    objections=listed(
        "no, que no, para., para ya, para nada, pare, alto., basta, ya basta, espera, espere, espérate, espérame,"
        " un momento, momento, un segundo, detente, deténgase"
    ),
    presence_checks=listed(
        "hola, aló, oiga, oye, estás ahí, está ahí, sigues ahí, sigue ahí, hay alguien, hay alguien ahí,"
        " me oyes, me oye, me escuchas, me escucha"
    ),
    abbreviations_before_numbers=listed("vol, núm, pág, sept"),
    abbreviations=listed("sr, sra, srta, dra, ud, uds, avda, aprox, p.ej, lic, ing"),
    number_words=True,
)
