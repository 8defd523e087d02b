"""Portuguese."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "pt",
    sample="O seu pedido estará pronto em poucos minutos.",
    acknowledgements=listed(
        "sim, claro, certo, tá, tá bom, tá bem, está bem, está bom, tudo bem, bom, muito bem, pois, pois é, é,"
        " isso, isso mesmo, exato, exacto, exatamente, entendi, entendo, percebo, sei, verdade, é verdade,"
        " com certeza, beleza, legal, perfeito, ótimo, obrigado, obrigada, continue, aham, uhum"
    ),
    objections=listed(
        "não, nao, para., pára, pare, espera, espere, peraí, pera, calma, chega., basta, um momento,"
        " só um momento, um minuto, um segundo, errado"
    ),
    presence_checks=listed(
        "alô, olá, oi, está aí, estás aí, você está aí, ainda está aí, tem alguém aí, está me ouvindo, está a ouvir"
    ),
    abbreviations_before_numbers=listed("vol, pág"),
    abbreviations=listed("sr, sra, dra, av"),
    titles=listed("gen, maj, sen, gov, pres, rev"),
    number_words=True,
)
