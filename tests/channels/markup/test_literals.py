"""Markdown changes nothing that was meant literally, and TeX is made readable."""

import pytest

from channels.markup import split
from channels.messages import Reply
from channels.protocol import Capabilities

AS_WRITTEN = r"""
https://a.example/_next_/x
https://a.example/__init__/a*b*c/~~d~~e?_f_=1&copy=2&amp;g[]=_h_
see www.a.example/_x_ and https://a.example/_y_.
https://ru.example/_Имя_/x
a.example/_next_/x
/var/_tmp_/x and _config_.yml and _ada_@example.com and a._b_.c
__init__ and __main__ and self.__dict__ and MY__VAR__NAME
C:\Users\_ada_\*.txt and C:\new\.git
\\server\share\#1
¯\_(ツ)_/¯
^\d+\.\d*\[a\]$ and example\.com
s/\(foo\)/\1/ and \(.*\)
.*foo.* and [a-z]*[0-9]*
*.py,*.js and src/**/*.py and **/node_modules/** and a/*/b/*/c
/* note */ and /*note*/ and count(*), sum(*)
f(*args, **kwargs) and g(**a,**b)
5*(3+2)*4 and 2*π*r and a[0]*b[1]*c
体积=长*宽*高
总价是单价*数量*折扣，即가로*세로*높이
矩形用长*宽，平行四边形用底*高
[a-z]*_[0-9]*
j***@a.example and k***@b.example
* * * * *
* 9 * * 1 backup
*/5 */2 * * *
handlers[0](event) and m[i][j](x)
Ada <ada@example.com> and <std::vector>
write &amp; or &nbsp; or &#35;
>= 5
>5 items
>>> print(1)
$5 and $6
$5-$10, $5/$6, 5$ and 6$, US$5 or CA$7
from $5 (or 4$) to $1,000.50
$$ or $$$
$HOME/$USER and $A_B=$(x) and ${a}${b} and $a,$b
echo $1 $2 and PATH=$PATH:$HOME
价格是$5和$6，或者$7元/$8元
$\unknown{a_1}{b_2}$
\(\frac{1}\)
"Action": "*", "Resource": "*"
use '*' or '*.*' and $.a[*].b[*].c
SSN ***-**-1234, phone ***-***-1234, born __/__/____
_app.tsx and _document.tsx, _id and class_, _("hi") and from_
*_test.go and foo*
3€*4*2 and $5*3*$2
dial *#06# or *#*#4636#*#*
(*^_^*) and (>_<) and -_- and *_*
注*：详见注*2
^\[(.*)\]$ and ^(\+1)?[0-9]{10}$ and \$[0-9]+ and \[.*\]
C:\Program Files (x86)\_x_\ and C:\My Docs\*.txt
%APPDATA%\_cache and %TEMP%\* and DOMAIN\$user
[0-9](a/b) and arr[i](x/2) and f[0](#1)
# of items: 5
~~~ Menu ~~~
""".strip().split("\n")
AS_WRITTEN += ["run \\\n--fast", "a\n=\nb", "10\n+ 5\n- 3", "Sign:\n________"]
AS_WRITTEN += ["app\n├── a\n└── b\n    └── c", "server:\n  tls:\n    port: 443"]


def written(source, markup):
    [part] = split(Reply(text=source), Capabilities(max_reply_chars=4000, markup=markup))
    return part


@pytest.mark.parametrize("markup", ["html", "mrkdwn", "whatsapp", "zoom"])
@pytest.mark.parametrize("source", AS_WRITTEN)
def test_literal_text_is_shown_as_written(source, markup):
    assert written(source, markup).plain.replace("\n\n", "\n") == source


@pytest.mark.parametrize("markup", ["html", "mrkdwn", "whatsapp", "zoom"])
@pytest.mark.parametrize("start", ["https://", "www.", ""])
def test_an_address_gains_no_invisible_character(start, markup):
    address = f"{start}a.example/_next_/x"
    assert written(address, markup).text == address


@pytest.mark.parametrize(
    ("source", "html"),
    [
        ("**注意：**明天", "<b>注意：</b>明天"),
        ("これは**「重要」**です、**(a)**も", "これは<b>「重要」</b>です、<b>(a)</b>も"),
        ("**마크다운(Markdown)**은", "<b>마크다운(Markdown)</b>은"),
        ("*注意：*明天~~（旧）~~新", "<i>注意：</i>明天<s>（旧）</s>新"),
        ("涨了**50%**。**甲：**一**乙：**二", "涨了<b>50%</b>。<b>甲：</b>一<b>乙：</b>二"),
        ("これは*重要*です", "これは<i>重要</i>です"),
        ("这是*重点*内容，讲*速度*的事", "这是<i>重点</i>内容，讲<i>速度</i>的事"),
        ("これは*重要*事項、이것은*중요*합니다", "これは<i>重要</i>事項、이것은<i>중요</i>합니다"),
        ("长*宽，**注意**写*单位*。", "长*宽，<b>注意</b>写<i>单位</i>。"),
        ("```结果\n42\n```", "<pre>结果\n42</pre>"),
        ("**Note:**soon", "<b>Note:</b>soon"),
        ("**https://a.example/_x_**を", "<b>https://a.example/_x_</b>を"),
        ("_https://a.example/x_.", "<i>https://a.example/x</i>."),
        (r"**C:\_a_\b**.", r"<b>C:\_a_\b</b>."),
        ("**/help**, **.env**, **a**/**b**", "<b>/help</b>, <b>.env</b>, <b>a</b>/<b>b</b>"),
        ("**2*3** and 4*5", "<b>2*3</b> and 4*5"),
        ("_a_, (_b c_), ***d***, __e f__", "<i>a</i>, (<i>b c</i>), <i><b>d</b></i>, <b>e f</b>"),
        (r"\*a\* \$5 \[1\] a\_b", "*a* $5 [1] a_b"),
        ('**"a"** and "**b**", *use "*" here*', '<b>"a"</b> and "<b>b</b>", <i>use "*" here</i>'),
        ("**+**/**-**, **a**-**b**, *_c_*", "<b>+</b>/<b>-</b>, <b>a</b>-<b>b</b>, <i>c</i>"),
        (r"C:\a costs \$5", r"C:\a costs $5"),
        ("[a](docs/a.md), [b](/b), [c](c.example/c)", "a (docs/a.md), b (/b), c (c.example/c)"),
        ("|a|b|\n|-|-|\n|1<br>2|3|", "a: 1\n2\nb: 3"),
        ("**$5** or **$6**", "<b>$5</b> or <b>$6</b>"),
        (r"`$\to$` and `$a` $b$", r"<code>$\to$</code> and <code>$a</code> b"),
        ('[a_b](https://a.example/_x_ "T")', '<a href="https://a.example/_x_">a_b</a> "T"'),
        (r"[C:\a](https://a.example)", r'<a href="https://a.example">C:\a</a>'),
    ],
)
def test_what_is_meant_as_markup_still_is(source, html):
    assert written(source, "html").text == html


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("mrkdwn", "*注意：* 明天用 `ls` ， *好* 。"),
        ("whatsapp", "*注意：* 明天用`ls`，*好*。"),
        ("zoom", "*注意：* 明天用`ls`，*好*。"),
    ],
)
def test_markers_get_only_the_spaces_that_they_need_in_chinese(markup, text):
    assert written("**注意：**明天用`ls`，**好**。", markup).text == text


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (r"$\$1,000$ in all", "$1,000 in all"),
        (r"A $\rightarrow$ B", "A → B"),
        (r"\( 3 \times 20 \)", "3 × 20"),
        (r"$5 $\to$ $6, so $x$ is $\approx 20\%$", "$5 → $6, so x is ≈ 20%"),
        (r"5$\times$3, $\sim$5, A$\to$B", "5×3, ∼5, A→B"),
        (r"CO$_2$, m$^2$, s$^{-1}$, 10$^\circ$C", "CO₂, m², s⁻¹, 10°C"),
        (r"面积是$\pi r^2$。", "面积是π r²。"),
        (r"$E = mc^2$, $H_2O$, $90^\circ$, $10^{-3}$", "E = mc², H₂O, 90°, 10⁻³"),
        (r"$$x = \frac{-b \pm \sqrt{b^2-4ac}}{2a}$$", "x = (-b ± √(b²-4ac))/(2a)"),
        (r"$\frac{1}{2}x + 2\frac{1}{3} + e^{i\pi}$", "(1/2)x + 2 1/3 + e^(iπ)"),
        (r"\(\$1{,}200 \div 4 = \boxed{\$300}\)", "$1,200 ÷ 4 = $300"),
        (r"$\text{net_pay} \in \mathbb{R}$", "net_pay ∈ ℝ"),
        (r"$\sum_{i=1}^{n} \sin(\theta_i)$", "∑ᵢ₌₁ⁿ sin(θᵢ)"),
        ("So:\n\\[\na\n- b\n= \\sqrt[3]{8}\n\\]\nDone", "So:\n\na - b = ∛8\n\nDone"),
        ("$$\n\\begin{aligned}\na &= 1 \\\\\nb &= 2\n\\end{aligned}\n$$", "a = 1\nb = 2"),
        (r"$\begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix}$", "(1, 2; 3, 4)"),
    ],
)
def test_tex_becomes_text(source, text):
    assert written(source, "plain").text == text
