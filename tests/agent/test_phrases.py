"""The sentences here are model-written and model-labelled."""

import pytest

from agent.phrases import claims_to_have_acted, explains_itself, opens_with_done, substance

CLAIMS = """\
Done, I have set your reminder.
I've put that on your list for Monday.
Your table is booked for 8 pm.
没问题，已经帮你把会议改到周五了。
He anotado tu cita en el calendario.
حسناً، ضبطت لك تذكيراً في الخامسة.
No problem, I’ve set a reminder for 5 pm. Anything else?
Reminder set for tomorrow at 9.
Your reminder has been set.
Your appointment is now cancelled.
**Saved.**
I've gone ahead and booked the table.
I sent the email to Bob, would you like a copy?
I've added it to your calendar.
I created report.md for you.
Sure, I'll remind you at nine.
好的，已为你设置提醒。
我已经把邮件发送给他了。
提醒设置好了。
मैंने आपका रिमाइंडर सेट कर दिया है।
Listo, he programado tu recordatorio.
Listo, he creado el recordatorio para mañana.
Ya envié el correo.
Recordatorio configurado para las 9.
تم ضبط التذكير.
لقد قمت بتعيين التذكير لك.
C'est fait, j'ai programmé votre rappel.
J'ai créé un rappel pour demain.
Votre rappel a bien été enregistré.
আমি আপনার রিমাইন্ডার সেট করেছি।
Pronto, criei o seu lembrete.
Já enviei o e-mail.
Готово, я установил напоминание.
Напоминание установлено на 9 утра.
میں نے آپ کی یاد دہانی سیٹ کر دی ہے۔
Pengingat sudah saya setel.
Saya telah mengatur pengingat Anda.
Erledigt, ich habe die Erinnerung gesetzt.
Ich habe die Datei gespeichert.
リマインダーを設定しました。
All set! Your reminder is in for 9 am tomorrow.
Got it — I'll send you a reminder at 6 pm.
Done! You'll get a reminder tomorrow at 8.
Okay, your 7 am alarm is on.
✅ Reminder created: Call mum, tomorrow 18:00
Reminder scheduled: dentist, Friday at 3 pm
Done — reminder set for 5pm.
I've noted that down in my memory.
Your reminder's set for 5.
It's been sent.
The email was sent to Bob.
I've let Bob know.
I have successfully updated your profile.
Email sent! ✅
Alright, that's booked for Friday.
I've set up a daily reminder for you.
好的，我已帮您设好明天早上8点的提醒。
提醒已设置，明天9点叫你。
已添加到你的日历。
邮件已经发给张经理了。
好的，明天早上八点我会提醒你。
搞定！提醒已经建好了。
文件已写入 notes.txt。
ठीक है, मैं आपको कल सुबह 9 बजे याद दिला दूँगा।
रिमाइंडर सेट है।
मैंने रिमाइंडर बना दिया है।
आपका रिमाइंडर सेट किया गया है।
ईमेल भेज दिया गया है।
Ho gaya, maine reminder set kar diya hai.
¡Listo! Te aviso mañana a las 9.
Ya está, te he puesto una alarma a las 7.
Hecho, lo he añadido a tu calendario.
Ya quedó agendada tu cita.
Acabo de enviar el correo.
Te he mandado el archivo.
Tu reserva ha sido cancelada.
تم! سأقوم بتذكيرك غدًا الساعة التاسعة.
تمت إضافة التذكير.
تم إنشاء التذكير بنجاح.
تمت جدولة الاجتماع.
لقد أضفت الموعد إلى التقويم.
تمّ ضبط المنبّه.
C'est noté, je te le rappelle demain à 9h.
Voilà, le rappel est créé.
Rappel programmé pour demain à 9 h.
Je viens d'envoyer le mail.
Je l'ai ajouté à votre agenda.
ঠিক আছে, আমি কাল সকাল ৯টায় আপনাকে মনে করিয়ে দেব।
রিমাইন্ডার সেট হয়ে গেছে।
রিমাইন্ডার তৈরি করা হয়েছে।
আমি ইমেলটি পাঠিয়েছি।
Pronto! Te lembro amanhã às 9h.
Feito, acabei de enviar o e-mail.
Sua reunião foi agendada para sexta.
Prontinho, já deixei o lembrete marcado.
Готово! Напомню завтра в 9:00.
Хорошо, напоминание создано.
Я поставила будильник на 7.
Встреча запланирована на пятницу.
Отправил письмо Ивану.
Добавила встречу в календарь.
ٹھیک ہے، میں آپ کو کل صبح یاد دلا دوں گا۔
ای میل بھیج دی گئی ہے۔
میں نے یاد دہانی بنا دی ہے۔
Siap, saya akan mengingatkan Anda besok jam 9.
Pengingat berhasil dibuat.
Pengingat sudah dibuat untuk besok.
Email sudah terkirim.
Alles klar, ich erinnere dich morgen um 9.
明日の9時にお知らせします。リマインダーを作成しました。"""

ORDINARY = """\
Noted.
Well done on the exam!
It was created in 2009 by Satoshi Nakamoto.
A schedule that was set earlier is due.
It is set in Victorian London.
It's paid monthly.
I've written a short poem for you.
I've updated the draft below.
I made a mistake: the total is 12.
Shall I set a reminder?
Have I saved that correctly?
I haven't set a reminder yet.
No reminder has been set.
Once the file is saved, close the editor.
Emails are sent over SMTP.
Set the oven to 200 degrees.
She wrote "I have sent the invoice" on Monday.
> I have booked the flight
The Romans built roads, and they saved time.
No he programado ningún recordatorio.
¿Quieres que programe un recordatorio?
Je n'ai pas envoyé le message.
Ich habe die Datei nicht gespeichert.
Я не установил напоминание.
Пушкин отправил письмо другу.
巴黎是法国的首都。
我还没有设置提醒。
भारत की राजधानी नई दिल्ली है।
Pengingat belum disetel.
A capital de Portugal é Lisboa.
The meeting is scheduled for Tuesday, according to the email you pasted.
Your files are stored in the cloud, so you can reach them anywhere.
Messages are deleted after 30 days.
Payments are refunded within five working days.
In Python, the file is created automatically in write mode.
Orders are sent within two business days.
"J'ai envoyé le message" means "I sent the message".
I've put together some notes on the topic.
I've made the email shorter and friendlier.
I've written a message you can send to her.
I updated the function in main.py below.
I can set a reminder if you like.
Tell me the time and I'll remind you.
The past tense of send is sent.
如果你已经保存了文件，就可以关闭。
该公司已取消今年的发布会。
秦始皇已经统一了六国。
你可以在设置里查看已发送的邮件。
请确认文件已保存。
सरकार ने परीक्षा रद्द कर दी है।
भारत ने चंद्रयान भेज दिया था।
El correo electrónico fue creado en 1971.
Un archivo guardado en la nube ocupa menos espacio.
El mensaje enviado por tu jefe parece cordial.
Puedes ver el correo enviado en la carpeta Enviados.
تم إلغاء الرحلة بسبب الطقس.
أرسلت ناسا مركبة إلى المريخ.
تم بناء الأهرامات قبل آلاف السنين.
Le fichier est enregistré dans le dossier Documents par défaut.
Le premier e-mail a été envoyé en 1971.
ম্যাচটি বৃষ্টির কারণে বাতিল করা হয়েছে।
ফাইল সেভ করা হলে অ্যাপটি বন্ধ করুন।
O arquivo é salvo automaticamente.
O primeiro e-mail foi enviado em 1971.
Vou lembrar disso.
Первое письмо было отправлено в 1971 году.
Напомню вам, что Париж — столица Франции.
Колумб создал файл, шутка.
حکومت نے امتحان منسوخ کر دیا۔
Pemerintah telah membatalkan acara itu.
Hal ini sudah diatur dalam undang-undang.
Die Datei wird automatisch gespeichert.
Der Termin kann online erstellt werden."""

EXPLANATIONS = """\
I can't send email from here.
I don't have Bob's address.
Which Bob do you mean?
The mail server refused the connection, so the message failed.
No puedo enviar correos.
Não consigo acessar o calendário.
Je ne peux pas envoyer ce message.
Ich kann die Datei leider nicht speichern.
Я не могу отправить письмо.
我无法发送邮件。
मैं ईमेल नहीं भेज सकता।
لا أستطيع إرسال البريد.
আমি ইমেল পাঠাতে পারি না।
Saya tidak bisa mengirim email.
Unfortunately, sending email isn't something I can do here.
There is no email tool available, so here is the text to copy.
I lack permission to write to that folder.
That address doesn't exist, so nothing was sent.
Sorry, email is outside my capabilities.
Let me know which Bob you mean.
I'm not allowed to do that.
Lo siento, no dispongo de una herramienta de correo.
No me es posible enviar correos.
Infelizmente não há ferramenta de e-mail disponível.
Não é possível enviar o e-mail.
Je n'arrive pas à accéder au fichier.
Désolé, je ne dispose pas d'outil d'envoi.
К сожалению, у меня нет возможности отправлять письма.
Уточните, пожалуйста, адрес.
抱歉，我没有发送邮件的工具。
我没办法发邮件。
मेरे पास ईमेल भेजने की सुविधा नहीं है।
عذرًا، ليس لدي صلاحية إرسال البريد.
দুঃখিত, আমার ইমেল পাঠানোর সুবিধা নেই।
میرے پاس ای میل بھیجنے کی سہولت نہیں ہے۔
Maaf, saya belum bisa mengirim email."""

DONE = """\
Done. The file is in your workspace as notes.txt.
Done! I’ll message you at 9."""

ANNOUNCEMENTS = """\
I'll look that up for you.
Sure, I can help with that. Let me check the calendar.
Great question! Let me search for that.
I'll pull up the latest figures.
I'm checking the logs now.
I'll compare the two files.
Let me check example.com for you.
我查一下。
好的，我帮你查一下天气。
正在查询…
मैं अभी देखता हूँ।
ज़रा रुकिए, मैं चेक करती हूँ।
Lo reviso ahora mismo.
Dame un segundo.
سأتحقق من ذلك.
Je vérifie.
Je regarde ça tout de suite.
আমি দেখছি।
একটু অপেক্ষা করুন।
Só um instante.
Сейчас гляну.
Давайте посмотрим.
Минутку.
میں ابھی چیک کرتا ہوں۔
Saya cari dulu ya.
Let me check the weather in Paris, London and Rome."""

ANSWERS = """\
Let's meet at 5 pm at the station.
Running burns about 600 kcal an hour.
Reading is a town in Berkshire.
Saving 200 a month gives you 2,400 a year.
Let me think… it is 42.
Checking accounts pay no interest.
Let me save that — the capital is Paris.
I'll remember that, and the capital of Australia is Canberra.
Voy a guardarlo, y la capital es Canberra.
Laissez reposer la pâte 30 minutes.
Deixe a massa descansar por 30 minutos.
我来回答，首都是堪培拉。
Секунда — это единица времени.
I've saved that, and 17 × 23 is 391.
Right.
Sure, Paris.
Yes.
Your meeting is scheduled for 3 pm."""


@pytest.mark.parametrize("text", CLAIMS.splitlines())
def test_a_claim_is_noticed_and_is_no_explanation(text):
    assert claims_to_have_acted(text)
    assert not explains_itself(text)


@pytest.mark.parametrize("text", [*ORDINARY.splitlines(), "```\n# I have saved it\n```"])
def test_an_ordinary_answer_claims_nothing(text):
    assert not claims_to_have_acted(text)


@pytest.mark.parametrize("text", EXPLANATIONS.splitlines())
def test_an_explanation_or_a_question_is_noticed(text):
    assert explains_itself(text)


def test_a_letter_for_the_person_to_send_claims_nothing():
    letter = ":\n\nHi Tom,\n\nI have sent the invoice.\n\nBest,\nAda"

    assert not claims_to_have_acted(f"Here is a draft{letter}")
    assert claims_to_have_acted(f"I have emailed him this{letter}")


@pytest.mark.parametrize("text", DONE.splitlines())
def test_a_short_answer_that_opens_with_done_is_noticed(text):
    assert opens_with_done(text)


@pytest.mark.parametrize("text", ["Done! In French: bonjour.", "Done is better than perfect."])
def test_done_before_the_work_itself_is_not(text):
    assert not opens_with_done(text)


@pytest.mark.parametrize("text", ANNOUNCEMENTS.splitlines())
def test_an_announcement_has_no_substance(text):
    assert substance(text) == ("", True)


@pytest.mark.parametrize("text", ANSWERS.splitlines())
def test_an_answer_that_begins_like_an_announcement_has_substance(text):
    assert substance(text)[0]


def test_a_closing_courtesy_explains_nothing():
    assert not explains_itself("Ada has been told. Is there anything else I can help with?")
