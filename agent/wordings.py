"""The patterns that `agent.phrases` reads by. They are model-written, for lower-case sentences.

Every repeat that a search can start inside is bounded, so that no text makes one slow.
"""

_FILE_NAME = r"[\w-]{1,40}\.[a-z]{2,4}"
_THING = (
    r"(?:reminders?|alarms?|timers?|schedules?|e-?mails?|messages?|files?|events?|meetings?"
    r"|appointments?|bookings?|reservations?|orders?|notes?|tasks?|tickets?|calendar|memory|profile"
    rf"|payments?|refunds?|invites?|{_FILE_NAME})\b"
)
_ZH_DID = (
    r"(?:[设設][置定好]|保存|儲存|[发發][送出给給]|安排|[预預][订约約訂]|[删刪]除|取消"
    r"|[创創]建|建好|改到|添加|[写寫]入)"
)
_DID = (
    r"(?:saved|sent|e-?mailed|texted|scheduled|rescheduled|booked|ordered|paid|refunded|deleted"
    r"|erased|cancell?ed|stored|uploaded|posted|forwarded|notified|submitted|installed|restarted)"
)
_MADE = r"(?:set|created|added|updated|changed|moved|removed|placed|noted|logged)"
_JUST = r"(?:(?:just|now|also|already|successfully|gone ahead and|went ahead and) ){0,3}"
_I_HAVE = rf"\bi(?:'ve| have)? {_JUST}"
_NOT_SHOWN = r"(?!.{0,80}\b(?:below|above)\b)"

_WESTERN_CLAIMS = (
    # English
    rf"{_I_HAVE}(?:{_DID}\b|set (?:it|that|one)\b|let \w+ know)",
    rf"{_I_HAVE}{_MADE}\b{_NOT_SHOWN}.{{0,50}}\b{_THING}",
    rf"{_I_HAVE}(?:made|written|wrote|put)\b{_NOT_SHOWN}.{{0,50}}"
    rf"\b(?:reminder|file|calendar|your list|booking|reservation|{_FILE_NAME})\b",
    r"\bi(?:'ll| will) (?:(?:be|make) sure to )?"
    r"(?:(?:remind|ping|notify|alert|nudge|wake) you\b"
    r"|(?:send|give) you a (?:reminder|nudge|ping))",
    r"\byou(?:'ll| will) (?:(?:get|receive) (?:a|your) reminder|be reminded)",
    # Spanish
    r"\bhe (?:guardad|enviad|mandad|programad|agendad|reservad|borrad|eliminad|cancelad|pagad)o\b",
    r"\b(?:guardé|envié|mandé|programé|agendé|reservé|borré|eliminé|cancelé|pagué)\b",
    r"\b(?:he (?:creado|puesto|configurado|anotado|establecido"
    r"|añadido|fijado)|creé|puse|configuré|añadí"
    r"|agregué)\b.{0,30}\b(?:recordatorio|alarma|archivo|evento|cita|calendario)",
    r"\bte (?:lo )?(?:recordaré|avisaré|(?:aviso|recuerdo) (?:mañana|hoy|a las?|en \d))\b",
    # Portuguese
    r"\b(?:salvei|guardei|enviei|mandei|agendei|marquei|reservei|apaguei|excluí|cancelei|programei)\b",
    r"\b(?:criei|defini|configurei|coloquei|adicionei|deixei)\b.{0,30}"
    r"\b(?:lembrete|alarme|arquivo|ficheiro|evento|calendário|agenda)",
    r"\bvou (?:te (?:lembr|avis)ar|lembr(?:ar você|ar-te|á-l))"
    r"|\bte (?:lembro|aviso) (?:amanhã|hoje|às|em \d)",
    # Spanish and Portuguese
    r"\bacab(?:o|ei) de (?:guardar|salvar|enviar|mandar|programar|agendar|reservar|cancelar)",
    # French
    r"\b(?:j'ai|je (?:l'|vous |lui |les |t')ai) (?:bien )?"
    r"(?:enregistré|sauvegardé|envoyé|programmé|planifié|réservé|supprimé|annulé|payé)",
    r"\b(?:j'ai|je (?:l'|vous |t')ai) (?:bien )?(?:créé|défini|mis|ajouté|réglé|configuré)e?\b"
    r".{0,30}\b(?:rappel|alarme|fichier|événement|agenda|calendrier)",
    r"\bje (?:vous |te )(?:le rappelle|(?:le )?rappellerai|préviendrai)\b",
    r"\bje viens d(?:e |')(?:l')?(?:enregistr|envoy|programm|réserv|supprim|annul)er",
    # German
    r"\b(?:ich habe?|habe? ich)\b.{0,80}"
    r"\b(?:gespeichert|gesendet|geschickt|verschickt|gebucht|gelöscht|storniert|eingetragen)\b",
    r"\bich (?:erinnere (?:dich|sie)\b|werde (?:dich|sie)\b.{0,40}\berinnern)",
)
CLAIMS = (
    # Every answer is searched. Each of those begins a word, so none need be tried within one.
    rf"\b(?=\w)(?:{'|'.join(_WESTERN_CLAIMS)})",
    # Russian
    r"(?:\bя |^\W{0,9}(?:(?:готово|хорошо)\W+)?)(?:уже )?"
    r"(?:(?:сохранил|отправил|запланировал|забронировал|удалил|отменил|записал)а?\b"
    r"|(?:установил|поставил|создал|добавил)а?\b.{0,30}"
    r"\b(?:напоминани|будильник|файл|событи|календар))",
    r"\bнапомню (?:(?:вам|тебе) )?(?:завтра|сегодня|через|об? |во? )",
    # Chinese
    r"(?:我已[经經]?|已[经經]?(?=[为為帮幫给給替][你您]))(?:[为為帮幫给給替][你您])?(?:成功)?"
    rf"(?:[把将將].{{1,30}})?{_ZH_DID}",
    r"我(?:[为為帮幫给給替][你您])?(?:[设設][置定]?|保存|[发發]送|安排)好?了|我[会會].{0,20}提醒[你您]",
    # Japanese
    r"(?:設定|保存|送信|予約|削除|登録|キャンセル|セット"
    r"|リマインダーを作成)(?:いた)?し(?:ました|ておきました)",
    # Hindi, also in Latin letters
    r"मैंने.{0,60}(?:(?:सेट|सेव|शेड्यूल|बुक|डिलीट|रद्द) (?:कर|किया)|(?:भेज|सहेज|लगा) (?:दिया|दी|लिया))",
    r"याद दिला(?: दू[ँं]|ऊ[ँं])ग|\b(?:(?:set|save|book) kar|bhej|laga) (?:diya|di)\b",
    # Urdu
    r"میں نے.{0,60}(?:(?:سیٹ|محفوظ|بک|منسوخ|حذف|مقرر) کر|بھیج|لگا) (?:دیا|دی|لیا|لی)",
    r"یاد دلا(?: دوں|ؤں) گ",
    # Bengali
    r"(?:সেট|সেভ|সংরক্ষণ|বুক|বাতিল) (?:করেছি|করে দি\S{1,3}ছি)"
    r"|পাঠি\S{1,3}(?:ছি| দি\S{1,3}ছি)|মনে করি\S{1,3} দেব",
    # Arabic
    r"قمت ب ?(?:ضبط|تعيين|حفظ|إرسال|جدولة|حجز|حذف|إلغاء|إعداد|إضافة)|سأذكرك|سأقوم بتذكيرك",
    r"(?:لقد |، |^\W{0,9})(?:ضبطت|حفظت|حجزت|حذفت|ألغيت|أضفت)|لقد (?:أرسلت|عينت)|أرسلت (?:لك|ال)",
    # Indonesian
    r"\b(?:(?:saya|aku) (?:sudah|telah)|(?:sudah|telah) (?:saya|aku)) (?:me\w{0,2})?"
    r"(?:s?etel|atur|s?impan|k?irim|jadwalkan|hapus|batalkan|pasang|buat\w* pengingat)",
    r"\b(?:saya|aku) (?:akan )?(?:meng)?ingatkan (?:anda|kamu|besok)",
)
"""The speaker has acted, or promises what only a tool could keep."""

_ES_THING = (
    r"(?:recordatorio|lembrete|alarm[ae]|archivo|arquivo|correo|e-?mail|mensaje|mensagem|cita"
    r"|reserva|reunión|reunião|evento)"
)
_ES_DID = r"(?:guardad|salv|enviad|programad|agendad|cread|criad|definid|configurad|cancelad)[oa]"
_FR_THING = r"(?:rappel|fichier|e-?mail|mail|message|alarme|rendez-vous|réservation)"
_FR_DID = r"(?:enregistré|envoyé|programmé|créé|défini|ajouté|annulé)e?"

REPORTS = (
    # English
    rf"\b{_THING}.{{0,60}}(?<! that)(?<! which)"
    rf"(?:(?: has| have|'s) {_JUST}been| is| was|'s"
    rf"|(?<=reminders) are) (?:all |{_JUST})(?:{_DID}|set|created|added|updated)\b"
    r"(?! (?:by|when|if|using|with|over|through|via|after|within)\b)",
    rf"\b(?:it|that)(?:'s| has) {_JUST}been (?:{_DID}|set)\W*$|\byour \w+ is (?:now )?booked\b",
    r"\bthat(?:'s| is) (?:now )?(?:booked|scheduled|saved|sent)\b",
    r"\b(?:reminder|alarm|timer) is (?:on|in|active)\b",
    rf"^\W*(?:(?:done|ok|okay|sure|got it)\W+)?(?:{_THING} (?:{_DID}|{_MADE})|{_DID})"
    r"(?:\W*$|:| (?:it|that|for|to|as|at|your|successfully)\b)",
    # Spanish and Portuguese
    rf"\b{_ES_THING}\b.{{0,40}}\b(?:ha sido|se ha|fue|foi|está|quedó|queda|ficou) "
    rf"{_ES_DID}\b",
    rf"(?:^|, )\W{{0,9}}{_ES_THING} {_ES_DID}\b",
    rf"\b(?:quedó|se ha) {_ES_DID} (?:tu|su|el|la) {_ES_THING}",
    # French
    rf"\b{_FR_THING}\b.{{0,30}}\b(?:est|a (?:bien )?été) (?:bien )?{_FR_DID}",
    rf"(?:^|, )\W{{0,9}}{_FR_THING} {_FR_DID}",
    # German
    r"\b(?:erinnerung|termin|wecker|datei|e-mail)\b(?!.{0,60}\b(?:wird|werden)\b).{0,60}"
    r"\b(?:gesetzt|gestellt|erstellt|eingerichtet|eingestellt|angelegt|gespeichert|gesendet)\b",
    # Russian
    r"\b(?:напоминание|будильник|файл|письмо|сообщение|встреча)\b.{0,40}"
    r"\b(?:установлен|поставлен|создан|сохран[её]н|отправлен|запланирован|добавлен)[оа]?\b",
    # Chinese
    r"(?:^|[，,\s]|提醒|[闹鬧][钟鐘]|[邮郵]件|文件|消息|日程|[会會][议議]|[预預][订约約訂]|[订訂][单單])"
    rf"已[经經]?(?:成功)?(?:[把将將].{{1,30}})?{_ZH_DID}(?!的)|提醒[设設][置定]?(?:好了|成功)",
    # Hindi
    r"(?:रिमाइंडर|अनुस्मारक|अलार्म|ईमेल|संदेश|मैसेज|फ़?ाइल|मीटिंग|बुकिंग|अपॉइंटमेंट).{0,50}"
    r"(?:(?:सेट|सेव|शेड्यूल|बुक|डिलीट|रद्द) (?:कर [दल]|हो ग|किया ग|की ग|है)|(?:भेज|सहेज|लगा|बना) [दल])",
    r"^\W*(?:(?:सेट|सेव|बुक) (?:कर|हो)|भेज) (?:दिया|लिया|गया)",
    # Urdu
    r"(?:یاد دہانی|ریمائنڈر|الارم|ای میل|پیغام|فائل|میٹنگ|بکنگ).{0,50}"
    r"(?:(?:سیٹ|محفوظ|بک|منسوخ|حذف|مقرر) (?:کر|ہو)|بھیج|لگا|بنا) (?:دیا|دی|لیا|لی|گیا|گئی)",
    # Bengali
    r"(?:রিমাইন্ডার|অনুস্মারক|অ্যালার্ম|ইমে[লই]|বার্তা|ফাইল|মিটিং|বুকিং).{0,50}"
    r"(?:(?:সেট|সেভ|সংরক্ষণ|বুক|বাতিল|তৈরি) (?:করা )?|পাঠানো )(?:হ\S{1,3}(?:ছে| গেছে)|হলো|করেছি)",
    # Arabic
    r"\bتمت? (?:ضبط|تعيين|حفظ|إرسال|جدولة|حجز|حذف|إلغاء|إعداد|إضافة|إنشاء)"
    r"(?:ه| .{0,20}(?:تذكير|منبه|بريد|رسال|ملف|موعد|اجتماع"
    r"|حجز|طلب|ملاحظ|بنجاح))|^\W*تم ال(?:حفظ|إرسال)",
    # Indonesian
    r"(?:^\W*|\b(?:pengingat|alarm|e-?mail|pesan|file|berkas|jadwal|catatan|rapat).{0,40})"
    r"\b(?:sudah|telah|berhasil) (?:di|ter|saya |aku )"
    r"(?:setel|atur|simpan|kirim|jadwalkan|hapus|batalkan|pasang|buat)",
)
"""A thing that tools make is said to be done, and nobody is named who did it."""

GENERALITIES = (
    r"\b1\d{3}\b(?![:h])(?<!at \d{4})|\baccording to\b"
    r"|\bby default\b|\busually\b|\bautomatically\b",
    r"autom[aá]ticamente|automatiquement|par défaut|por defecto|por padrão|обычно|автоматически",
    r"自[动動]|默认|请确[认保]",
)
"""These make a report a piece of history, or an account of how something works."""

DONE = (
    r"(?:(?:all )?done|all set|hecho|listo|ya está|feito|pronto|prontinho|c'est fait|erledigt"
    r"|готово|сделано|搞定了?|完成了|हो गया|ہو گیا|تم|beres)"
)

DENIALS = (
    r"n't\b|\b(?:no|not|never|nothing|cannot|if|once|when|until|whether|tell me)\b",
    r"\b(?:não|pas|nicht|keine?|не|tidak|belum|لم|لا)\b|没|沒|未|如果|नहीं|نہیں|নি\b",
)

INABILITY = (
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
    # What is missing, and the regret that comes with saying so
    r"\bi (?:lack|am missing)|\bthere(?: is|'s| are) no .{0,30}\b(?:tool|way|access)|let me know wh"
    r"|\b(?:doesn't|does not) exist|\bnothing was\b|\b(?:outside|beyond) (?:of )?(?:my|what i)\b",
    r"\bno (?:dispongo|cuento con|me es posible)|\bnão (?:é possível|há ferramenta|disponho)",
    r"\bn'arrive pas|\bne dispose pas|\bнет возможности|\bне умею|\bуточните|\bукажите",
    r"[没沒]有?[办辦]法|我[没沒]有|(?:सुविधा|अनुमति|पहुँच|संभव) नहीं|(?:سہولت|اجازت|رسائی|ممکن) نہیں",
    r"(?:সুবিধা|অনুমতি) নেই|সম্ভব ন|ليس لدي|\bbelum (?:bisa|dapat)",
    r"\b(?:sorry|unfortunately|i'm afraid|lo siento|lamentablemente|infelizmente|desculpe|désolée?"
    r"|malheureusement|leider|к сожалению|извините|maaf|sayangnya|عذرا|للأسف|معذرت)\b"
    r"|抱歉|对不起|申し訳|क्षमा|माफ़? |দুঃখিত",
)

COURTESY = (
    r"anything else|further (?:help|assist)|algo más|mais alguma|autre chose|noch etwas"
    r"|что-(?:то|нибудь) ещ|还有(?:什么|其他)"
)

FILLER = (
    r"(?:ok|okay|sure thing|sure|certainly|of course|absolutely|(?:great|good)(?: question)?"
    r"|got it|alright|now|first|next|then|perfect|thanks|i can help(?: you)? with that|claro|vale"
    r"|perfecto|certo|bien sûr|d'accord|klar|gerne|хорошо|конечно|好的?|はい|ठीक है|حسنا|baik)"
)

_WORK = (
    r"(?:check|double-check|look|search|find|fetch|read|run|open|try|save|note|remember|set|write"
    r"|create|send|start|get|do|see|use|list|update|take|make|add|schedule|go ahead|pull|compare)"
)
ANNOUNCEMENTS = (
    # English
    r"let me (?!know)|let's (?:see|check|look|find out|take a look)\b",
    r"(?:one|just a|give me a) (?:moment|sec|second)\W*$|(?:hold on|hang on|on it)\W*$",
    r"(?:i'll|i will|i'm going to|i need to|i should) (?:(?:now|first|just|quickly|also) ){0,3}"
    rf"{_WORK}\b",
    r"(?:i'm )?(?:checking|looking|searching|fetching|reading|running|saving|working on)"
    r"(?:\W*$| (?:the|your|that|this|it|for|into|up|now)\b(?!.*\b(?:is|are|will|would|takes)\b))",
    # Spanish and Portuguese
    r"déjame|permíteme|voy a |(?:dame )?un (?:momento|segundo)\W*$|lo (?:reviso|busco|compruebo)\b",
    r"deix[ae](?:-me| eu) |vou |(?:só )?um (?:momento|instante|segundo)\W*$",
    # French and German
    r"je vais |laissez?-moi|un instant\W*$|je (?:vérifie|regarde|cherche)\b",
    r"lass mich|einen moment|ich (?:schaue|prüfe|sehe nach)",
    # Russian
    r"сейчас (?:проверю|посмотрю|найду|поищу|гляну)|проверю|(?:секунд|минут)(?:к|очк)?у\W*$",
    r"давай(?:те)? (?:посмотрим|проверим)",
    # Chinese and Japanese
    r"让我|讓我|我[来來先]|我(?:[帮幫][你您])?[查看搜找].{0,2}一下|正在(?:查|搜)|请?稍等|少々|確認します",
    # Hindi, Urdu and Bengali
    r"(?:एक मिनट|ज़?रा रुकिए)\W*$|मैं (?:अभी )?(?:देख|चेक कर)त|میں (?:ابھی )?(?:دیکھ|چیک کر)ت",
    r"আমি দেখছি|একটু অপেক্ষা",
    # Arabic and Indonesian
    r"دعني|لحظة\W*$|سأتحقق|سأبحث|sebentar|saya (?:akan )?(?:cek|periksa|cari)\b",
)
"""How a clause begins that only says what the call beside it will do."""

STATEMENT = r"\d|\b(?:is|are|was|it's|es|son|é|são|est|sont|ist|sind|это|adalah|هي|هو)\b|是|है|ہے"
"""A clause with this says something of its own, and does not just carry on an announcement."""
