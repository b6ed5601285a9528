"""How often a table that does not name its encoding is misread, and whether anyone is told."""

import random
from collections import Counter

from faker import Faker

from agent.documents.text import read_text
from benchmarks.timing import exit_by_targets, report

SEED = 3
"""The reader was chosen and tuned on other seeds."""
ROWS = (1, 2, 3, 5, 10, 30, 200)
LOCALES = {
    "cp1252": "de_DE fr_FR es_ES pt_BR it_IT sv_SE da_DK fi_FI nl_NL no_NO",
    "cp1250": "pl_PL cs_CZ hu_HU hr_HR sk_SK",
    "cp1251": "ru_RU uk_UA",
    "cp1253": "el_GR",
    "cp1254": "tr_TR",
    "cp1255": "he_IL",
    "cp1256": "ar_AA",
    "cp1257": "lt_LT lv_LV",
    "cp874": "th_TH",
    "cp932": "ja_JP",
    "cp949": "ko_KR",
    "gbk": "zh_CN",
    "cp950": "zh_TW",
}
IN_ENGLISH = (
    *("£12.50", "€5", "25°C", "12 m²", "½ cup", "5 µg", "± 3", "© 2024", "Acme™", "§ 4", "• item"),
    *("it\u2019s", "“ok”", "a \u2013 b", "café", "naïve", "José", "Zoë", "São Paulo", "Müller"),
)


def layouts(fake):
    yield fake.name, fake.city
    yield fake.name, fake.job
    yield fake.name, fake.date, fake.email
    yield fake.company, fake.street_address
    yield lambda: fake.name().upper(), fake.date  # As banks write them.


def in_english(fake):
    for count in (1, 2, 3) * 5:
        notes = random.sample(IN_ENGLISH, count)
        yield fake.name, lambda notes=notes: random.choice([*notes, fake.word()])


def tables():
    """Each with its encoding, if it has a byte beyond ASCII."""
    random.seed(SEED)
    Faker.seed(SEED)
    kinds = [("cp1252", columns) for columns in in_english(Faker("en_GB"))]
    for encoding, locales in LOCALES.items():
        kinds += [(encoding, each) for name in locales.split() for each in layouts(Faker(name))]
    for encoding, columns in kinds:
        for rows in ROWS:
            lines = (";".join(column() for column in columns) for _ in range(rows))
            if not (data := "\n".join(["name;note", *lines]).encode(encoding, "replace")).isascii():
                yield encoding, data


def main():
    counts = {encoding: Counter() for encoding in (*LOCALES, "all")}
    for encoding, data in tables():
        content = read_text(data, "")
        wrong = content.text != data.decode(encoding)
        # No reader could tell such a file from one that was saved as UTF-8.
        is_also_utf8 = "\ufffd" not in data.decode(errors="replace")
        for count in (counts[encoding], counts["all"]):
            count.update(
                files=1,
                wrong=int(wrong),
                sender_not_told=int(wrong and not content.caveats),
                also_utf8=int(is_also_utf8),
                nobody_told=int(wrong and not content.remarks and not is_also_utf8),
            )
    for encoding, count in counts.items():
        report(encoding, {"nobody_told": 0}, **count)


if __name__ == "__main__":
    main()
    exit_by_targets()
