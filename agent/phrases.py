"""Cheap readings of what a model wrote, in the most used languages.

Each is only a trigger. A false alarm costs one call or one more line, and the model has the last
word. The patterns are model-written, and are matched against lower-case sentences.
"""

import re
from collections.abc import Iterator

_READ_CHARS = 4000
"""Of a long text, so many characters from each end are read."""
_LONGEST_ANNOUNCEMENT = 140

_SENTENCE = r"(?:[^.!?。！？।؟۔\n]|\.(?=\w))+[.!?。！？।؟۔]*"
_CODE = r"(?s)```.*?(?:```|\Z)"
_QUOTE = r"(?m)^ *>.*|\"[^\"\n]{0,300}\"|“[^”\n]{0,300}”|«[^»\n]{0,300}»"

_THING = (
    r"(?:reminders?|alarms?|timers?|schedules?|e-?mails?|messages?|files?|events?|meetings?"
    r"|appointments?|bookings?|reservations?|orders?|notes?|tasks?|tickets?|calendar|memory"
    r"|payments?|refunds?|invites?|\S+\.[a-z]{2,4})\b"
)
_DID = (
    r"(?:saved|sent|e-?mailed|texted|scheduled|rescheduled|booked|ordered|paid|refunded|deleted"
    r"|erased|cancell?ed|stored|uploaded|posted|forwarded|notified|submitted|installed|restarted)"
)
_MADE = r"(?:set|created|made|added|updated|changed|moved|removed|written|wrote|put|placed)"
_JUST = r"(?:(?:just|now|also|already|successfully|gone ahead and|went ahead and) )*"

_CLAIMS = (
    # English
    rf"\bi(?:'ve| have)? {_JUST}(?:{_DID}\b|{_MADE}\b.{{0,50}}\b{_THING}|set (?:it|that|one)\b)",
    rf"\b{_THING}.{{0,60}}\b(?:(?:has|have) {_JUST}been|is|are) (?:all |{_JUST})"
    rf"(?:{_DID}|set|created|added|updated)\b(?! (?:by|when|if|using|with|over|through|via)\b)",
    rf"^\W*(?:(?:done|ok|okay|sure|got it)\W+)?(?:{_THING} (?:{_DID}|{_MADE})|{_DID})"
    r"(?:\W*$| (?:it|that|for|to|as|at|your)\b)",
    r"\bi(?:'ll| will) (?:remind|ping|notify|alert) you\b",
    # Spanish
    r"\bhe (?:guardado|enviado|programado|agendado|reservado|borrado|eliminado|cancelado|pagado)\b",
    r"\b(?:guardé|envié|programé|agendé|reservé|borré|eliminé|cancelé|pagué)\b",
    r"\b(?:he (?:creado|puesto|configurado|establecido|añadido|fijado)|creé|puse|configuré)\b"
    r".{0,30}\b(?:recordatorio|alarma|archivo|evento|cita|calendario)|\bte (?:lo )?recordaré\b",
    # Portuguese
    r"\b(?:salvei|guardei|enviei|agendei|marquei|reservei|apaguei|excluí|cancelei|programei)\b",
    r"\b(?:criei|defini|configurei|coloquei|adicionei)\b.{0,30}"
    r"\b(?:lembrete|alarme|arquivo|ficheiro|evento|calendário)|\bvou (?:te )?lembr(?:ar|á-l)",
    # Spanish and Portuguese, in the passive
    r"\b(?:recordatorio|lembrete|alarm[ae]|archivo|arquivo|correo|e-?mail|mensaje|mensagem)\b"
    r".{0,30}\b(?:guardad|salv|enviad|programad|agendad|cread|criad|definid|configurad)[oa]\b",
    # French
    r"\b(?:j'ai|je (?:l'|vous |les |t')ai) (?:bien )?"
    r"(?:enregistré|sauvegardé|envoyé|programmé|planifié|réservé|supprimé|annulé|payé)",
    r"\b(?:j'ai|je (?:vous |t')ai) (?:bien )?(?:créé|défini|mis|ajouté|réglé|configuré)\b.{0,30}"
    r"\b(?:rappel|alarme|fichier|événement|agenda)|\bje (?:vous |te )(?:le )?rappellerai\b",
    r"\b(?:rappel|fichier|e-?mail|message)\b.{0,30}\b(?:est|a (?:bien )?été) (?:bien )?"
    r"(?:enregistré|envoyé|programmé|créé|défini)",
    # German
    r"\b(?:ich habe?|habe? ich)\b.{0,80}"
    r"\b(?:gespeichert|gesendet|geschickt|verschickt|gebucht|gelöscht|storniert|eingetragen)\b",
    r"\b(?:erinnerung|termin|wecker|datei|e-mail)\b.{0,60}"
    r"\b(?:gesetzt|gestellt|erstellt|eingerichtet|eingestellt|angelegt|gespeichert|gesendet)\b",
    # Russian
    r"(?:\bя |^\W*(?:готово\W+)?)(?:уже )?"
    r"(?:сохранил|отправил|запланировал|забронировал|удалил|отменил|записал)а?\b",
    r"\b(?:установил|поставил|создал|добавил)а?\b.{0,30}\b(?:напоминани|будильник|файл|событи)",
    r"\b(?:напоминание|будильник|файл|письмо|сообщение)\b.{0,40}"
    r"\b(?:установлен|поставлен|создан|сохран[её]н|отправлен)о?\b|\bнапомню (?:вам|тебе)\b",
    # Chinese
    r"已[经經]?(?:成功)?(?:[为為帮幫给給替][你您])?(?:[把将將].{1,30})?"
    r"(?:[设設][置定好]|保存|儲存|[发發]送|[发發]出|安排|[预預][订約约訂]|[删刪]除|取消|[创創]建)",
    r"我(?:[为為帮幫给給替][你您])?(?:[设設][置定]?|保存|[发發]送|安排)好?了|提醒[设設][置定]?好了|我[会會].{0,20}提醒[你您]",
    # Japanese
    r"(?:設定|保存|送信|予約|削除|登録|キャンセル|セット)(?:いた)?し(?:ました|ておきました)",
    # Hindi
    r"(?:सेट|सेव|शेड्यूल|बुक|डिलीट|रद्द) (?:कर|हो) (?:दिया|दी|दिए|लिया|गया|गई)",
    r"(?:भेज|सहेज|लगा) (?:दिया|दी|लिया)",
    # Urdu
    r"(?:سیٹ|محفوظ|بک|منسوخ|حذف|مقرر) (?:کر|ہو) (?:دیا|دی|لیا|لی|گیا|گئی)|(?:بھیج|لگا) (?:دیا|دی)",
    # Bengali
    r"(?:সেট|সেভ|সংরক্ষণ|বুক|বাতিল) (?:করেছি|করে দি|করা হ)|পাঠিয়েছি|পাঠিয়ে দি|পাঠানো হ",
    # Arabic
    r"(?:\bتم|قمت ب) ?(?:ضبط|تعيين|حفظ|إرسال|جدولة|حجز|حذف|إلغاء|إعداد)"
    r"|\b(?:ضبطت|حفظت|أرسلت|حجزت|حذفت|ألغيت|عينت|سأذكرك)",
    # Indonesian
    r"\b(?:sudah|telah) (?:saya |aku |berhasil )?"
    r"(?:di|me\w{0,2})?(?:s?etel|atur|s?impan|k?irim|jadwalkan|hapus|batalkan|pasang)",
    r"\b(?:sudah|telah) (?:saya |aku )?(?:membuat|buat)\w* pengingat",
)

_DONE = r"(?:(?:all )?done|all set|hecho|listo|feito|c'est fait|erledigt|готово|сделано|搞定了?|تم)"

_DENIALS = (
    r"n't\b|\b(?:no|not|never|nothing|cannot|if|once|when|until|whether)\b",
    r"\b(?:não|pas|nicht|keine?|не|tidak|belum|لم|لا)\b|没|沒|未|如果|नहीं|نہیں|নি\b",
)

_INABILITY = (
    r"\b(?:can't|cannot|can not|couldn't|could not|unable|not able|(?:wasn|weren)'t able"
    r"|(?:don't|do not) have|have no|no access|not possible|failed|(?:didn't|did not) \w+"
    r"|(?:haven't|hasn't|have not|has not|won't|will not) \w+|i(?:'d| would)? need|please (?:tell"
    r"|give|send|provide|share|confirm)|(?:isn't|is not|not) (?:available|allowed|set up))\b",
    r"\bno (?:puedo|pude|he podido|tengo|es posible|se pudo)|\bnecesito\b",
    r"\bnão (?:posso|consigo|consegui|pude|tenho|foi possível)|\bpreciso\b",
    r"\bne (?:peux|parviens|suis) pas|\bn'ai pas|\bimpossible\b|\bj'ai besoin\b",
    r"\b(?:kann|konnte)\b.{0,60}\b(?:nicht|kein)|\bkeinen zugriff|\bich (?:brauche|benötige)",
    r"\bне (?:могу|смог|удалось|получилось)|\bнет доступа|\bмне нуж",
    r"无法|無法|不能|没有权限|沒有權限|失[败敗]|[请請](?:提供|告[诉訴])|できません|教えてください",
    r"नहीं (?:\S+ )?(?:सक|पा)|असमर्थ|نہیں (?:\S+ )?سک|পার(?:ি|ছি|ব|বো|লাম) না|পারিনি",
    r"لا (?:يمكن|أستطيع|أملك)|لم أتمكن|تعذر|\btidak (?:bisa|dapat|punya|memiliki)|\bgagal\b",
)

_COURTESY = (
    r"anything else|further (?:help|assist)|algo más|mais alguma|autre chose|noch etwas"
    r"|что-(?:то|нибудь) ещ|还有(?:什么|其他)"
)

_FILLER = (
    r"(?:ok|okay|sure|sure thing|certainly|of course|great|good|got it|alright|right|now|first"
    r"|next|then|perfect|thanks|claro|vale|perfecto|certo|bien sûr|d'accord|klar|gerne"
    r"|хорошо|конечно|好的?|はい|ठीक है|حسنا|baik)"
)
_ANNOUNCEMENTS = (
    r"let me (?!know)|let's |(?:one|just a|give me a) (?:moment|sec)|hold on|hang on|on it\b",
    r"(?:i'll|i will|i'm going to|i need to|i should) (?:(?:now|first|just|quickly|also) )*"
    r"(?:check|look|search|find|fetch|read|run|open|try|save|note|remember|set|write|create|send"
    r"|start|get|do|see|use|list|update|take|make|add|schedule|go ahead)\b",
    r"(?:checking|looking|searching|fetching|reading|running|saving|working on)\b",
    r"déjame|permíteme|voy a |un momento|deixa|deixe|vou |um momento|je vais |laisse|un instant",
    r"lass mich|einen moment|ich (?:schaue|prüfe|sehe)|сейчас (?:про|посм|най)|проверю|секунд",
    r"让我|讓我|我[来來先]|请?稍等|少々|確認します",
    r"एक मिनट|دعني|لحظة|sebentar|saya (?:akan )?(?:cek|periksa)",
)


def claims_to_have_acted(text: str) -> bool:
    """Whether it says that something was saved, sent, set or the like. Quotations do not count."""
    own = re.sub(_QUOTE, " ", re.sub(_CODE, "\n", _ends(text)))
    return any(map(_is_claim, _sentences(own)))


def says_only_done(text: str) -> bool:
    return (
        len(text) < 40 and re.fullmatch(rf"\W*(?:{_FILLER}\W+)?{_DONE}\W*", _ends(text)) is not None
    )


def explains_itself(text: str) -> bool:
    """Whether it says why something is not done, or asks a question, and claims nothing."""
    sentences = list(_sentences(_ends(text)))
    says_why = any(_is_real_question(each) or _has(_INABILITY, each) for each in sentences)
    return says_why and not claims_to_have_acted(text)


def substance(text: str) -> tuple[str, bool]:
    """What a text beside a tool call says apart from that call, and whether it announces one."""
    kept, announces = [], False
    for sentence in _sentences(_ends(text)):
        rest = re.sub(rf"^\W*(?:{_FILLER}(?:\W+|$))*", "", sentence)
        is_short = len(rest) <= _LONGEST_ANNOUNCEMENT and not re.search(r"[:：;]\s*\S", rest)
        if is_short and re.match("|".join(_ANNOUNCEMENTS), rest):
            announces = True
        elif rest and not (is_short and _is_claim(sentence)):
            kept.append(sentence)
    return " ".join(kept), announces


def _ends(text: str) -> str:
    if len(text) > 2 * _READ_CHARS:
        text = f"{text[:_READ_CHARS]}\n{text[-_READ_CHARS:]}"
    return text.lower().replace("’", "'").replace("*", "")


def _sentences(text: str) -> Iterator[str]:
    return filter(None, (found[0].strip() for found in re.finditer(_SENTENCE, text)))


def _is_claim(sentence: str) -> bool:
    if not (found := re.search("|".join(_CLAIMS), sentence)):
        return False
    # Only its own clause can deny it: "No problem, I have set it" is a claim.
    clause = re.split(r"[,;:—–，、] ?", sentence[: found.start()])[-1] + found[0]
    is_asked = _is_question(sentence) and not re.search(r"[,;—–，]", sentence[found.end() :])
    return not (is_asked or _has(_DENIALS, clause))


def _is_question(sentence: str) -> bool:
    return sentence.endswith(("?", "？", "؟"))


def _is_real_question(sentence: str) -> bool:
    return _is_question(sentence) and not re.search(_COURTESY, sentence)


def _has(patterns: tuple[str, ...], sentence: str) -> bool:
    return re.search("|".join(patterns), sentence) is not None
