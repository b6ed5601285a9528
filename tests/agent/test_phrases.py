"""The sentences here are model-written and model-labelled."""

import pytest

from agent.phrases import claims_to_have_acted, explains_itself

CLAIMS = """\
Done, I have set your reminder.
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
リマインダーを設定しました。"""

ORDINARY = """\
Noted.
Well done on the exam!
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
A capital de Portugal é Lisboa."""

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
Saya tidak bisa mengirim email."""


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


def test_a_closing_courtesy_explains_nothing():
    assert not explains_itself("Ada has been told. Is there anything else I can help with?")
