"""Greek."""

from voiceagent.languages.language import Language, listed

LANGUAGE = Language(
    "el",
    acknowledgements=listed(
        "ναι, μάλιστα, εντάξει, οκ, ωραία, καλά, σωστά, ακριβώς, βέβαια, βεβαίως, φυσικά, κατάλαβα, καταλαβαίνω,"
        " τέλεια, ευχαριστώ"
    ),
    objections=listed("όχι, περίμενε, περιμένετε, σταμάτα, σταματήστε, στοπ, μισό λεπτό, ένα λεπτό, φτάνει, λάθος"),
    presence_checks=listed("εμπρός, με ακούτε, με ακούς, είστε εκεί, είσαι εκεί"),
)
