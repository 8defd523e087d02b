"""Danish."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "da",
    acknowledgements=listed(
        "ja, jo, jep, nå, javel, godt, fint, klart, præcis, netop, nemlig, rigtigt, selvfølgelig, jeg forstår,"
        " i orden, super, perfekt, tak, mange tak"
    ),
    objections=listed("nej, næ, vent, øjeblik, et øjeblik, hold op, forkert"),
    presence_checks=listed("hej, er du der, er du der stadig, kan du høre mig"),
    dotted_ordinals=True,
)
