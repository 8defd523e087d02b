"""Italian."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "it",
    sample="Il suo ordine sarà pronto tra pochi minuti.",
    acknowledgements=listed(
        "sì, si, già, certo, certamente, bene, va bene, molto bene, benissimo, d'accordo, esatto, esattamente,"
        " giusto, vero, è vero, capisco, capito, ho capito, chiaro, ecco, perfetto, ottimo, grazie, grazie mille,"
        " continua, vai avanti, eh, ehm"
    ),
    objections=listed(
        "no, ma no, aspetta, aspetti, fermati, fermo, ferma, si fermi, basta, un attimo, un momento, un secondo,"
        " sbagliato"
    ),
    presence_checks=listed("pronto, ci sei, ci sei ancora, è ancora lì, c'è nessuno, c'è qualcuno, mi sente, mi senti"),
    abbreviations_before_numbers=listed("vol, pag"),
    abbreviations=listed("sig, dott, avv, ing"),
    titles=listed("gen, col, sen, pres"),
    number_words=True,
)
