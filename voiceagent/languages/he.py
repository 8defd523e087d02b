"""Hebrew."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "he",
    acknowledgements=listed(
        "כן, אוקיי, אוקי, בסדר, טוב, נכון, בדיוק, ברור, בטח, הבנתי, סבבה, יופי, מעולה, תודה, תודה רבה, אהה"
    ),
    objections=listed("לא, רגע, רק רגע, שנייה, חכה, חכי, עצור, עצרי, די, מספיק"),
    presence_checks=listed("הלו, אתה שם, את שם, שומע אותי, אתה שומע אותי, את שומעת אותי"),
)
