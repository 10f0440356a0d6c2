"""Made-up secrets in the forms that they take, and ordinary text that must stay as it is."""

import html
import json
import random
import string
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinwatch.settings import Content
from spinwatch.text.redaction import Redactor

redact = Redactor(Content(max_chars=2_000))
HEX = "5d41402abc4b2a76b9719d911017c592"
MIX = "Kp4wZ9rT2xQ7mB1vN8cJ5hL3dF6gY0sE"
UUID = "3f2b8c1e-9a4d-4e7f-b6a5-0c1d2e3f4a5b"
WORD = "c0rrectH0rse"
WRAPPINGS = {
    "plain": lambda text: text,
    "in a sentence": lambda text: f"The command printed {text} and stopped.",
    "in JSON": lambda text: json.dumps({"out": f"first line\n{text}\nlast line"}, ensure_ascii=False),
    "in JSON thrice": lambda text: json.dumps([json.dumps([json.dumps([f"a\n{text}"], ensure_ascii=False)])]),
    "in Python": lambda text: repr({"out": f"first line\n{text}"}),
    "in HTML": lambda text: f"<pre>{html.escape(text)}</pre>",
    "in a URL": lambda text: f"https://example.com/log?line={quote(text, safe='')}",
    "in colour": lambda text: f"\x1b[31m{text}\x1b[0m",
}
PREFIXES = """sk-ant-api03- sk-or-v1- sk-lf- sk_live_ rk_test_ gsk_ xai- pplx- tvly-dev- r8_ hf_ nvapi- fc- pcsk_
    lsv2_pt_ ghs_ github_pat_ glpat- glrt- ATATT3 npm_ pypi- dckr_pat_ rubygems_ AIza GOCSPX- ya29. dop_v1_ sbp_
    pscale_pw_ pul- hvs. dp.pt. glsa_ sntryu_ NRAK- xoxb- xapp-1- SG. xkeysib- whsec_ shpat_ sq0atp- lin_api_ ntn_
    PMAK- dapi SK key-"""
PLACES = [
    *(f"{prefix}<{HEX}>" for prefix in PREFIXES.split()),
    f"pat-na1-<{UUID}>",
    f"<{HEX}>-us14",
    f"<{MIX}>",
    f"<{MIX[:13]}/{MIX[13:]}+a/B3dE>",
    f"/srv/uploads/customer-documents/quarterly-reports/<{MIX}>/index.html",
    f"abc8Q~<{MIX[:10]}.{MIX[10:]}>",
    f"https://api.telegram.org/bot123456789:AA<{HEX}>/getMe",
    f"https://hooks.slack.com/services/T01/B01/<{MIX[:24]}>",
    f"https://discord.com/api/webhooks/1234567890/<{HEX}>",
    f"https://n8n.example.com/webhook/<{UUID}>",
    f"https://<{HEX}>@git.example.com/shop.git",
    f"https://example.com/v1?q=kettle&key=<{HEX}>&page=2",
    f"https://example.com/back?code=<{MIX[:20]}>",
    f"https://example.com/#access_token=<{WORD}>&expires_in=3600",
    f"https://example.com/f?sv=2022&sig=<{MIX[:20]}%2B{MIX[20:]}%3D>",
    f"https://example.com/f?X-Goog-Signature=<{HEX}>",
    f"redis://:<{WORD}>@cache:6379",
    f"amqp://app:<p@ss{WORD}>@queue",
    f"postgres://app:<ab/cd#{WORD}>@db/orders",
    f"app:<{WORD}>@tcp(db:3306)/orders",
    f"jdbc:oracle:thin:app/<{WORD}>@db:1521",
    f"Server=db;Uid=app;Pwd=<{WORD}>;Encrypt=true",
    f"AccountName=shop;AccountKey=<{HEX}==>;EndpointSuffix=example.net",
    f"Ocp-Apim-Subscription-Key: <{HEX}>",
    f"Proxy-Authorization: Digest <{WORD}>",
    f"Set-Cookie: theme=dark; id=<{WORD}>",
    f"bearer <{HEX}>",
    f'{{"auth": "<{MIX[:20]}==>"}}',
    f'{{"Authorization": "Token <{WORD}>"}}',
    f"curl -sSu admin:<{WORD}> https://example.com",
    f"curl --user 'admin:<two {WORD}>' https://example.com",
    f"mysql -h db -u root -p<{WORD}> orders",
    f"sshpass -p '<{WORD}>' ssh host",
    f"docker login -u ann -p <{WORD}>",
    f"redis-cli -h cache -a <{WORD}> ping",
    f"echo <{WORD}> | sudo -S ls",
    f"vault --token <{WORD}>",
    f"aws configure set aws_secret_access_key <{HEX}>",
    f"ALTER USER app IDENTIFIED BY '<{WORD}>';",
    "CREATE ROLE app PASSWORD '<tange''rine>';",
    f"machine example.com login ann password <{WORD}>",
    f"requirepass <{WORD}>",
    f"ENV DB_PASS <{WORD}>",
    f'requests.get(url, auth=("ann", "<{WORD}>"))',
    f"define('DB_PASSWORD', '<{WORD}>');",
    f'user.setPassword("<{WORD}>")',
    f'os.environ["MISTRAL_KEY"] = "<{WORD}>"',
    'password: str = "<tangerine>"',
    'password = b"""<tange rine>"""',
    "password := `<tange rine>`",
    "password=SecretStr('<tangerine>')",
    '{"password": "<it\'s a \\"sword\\" fish>"}',
    '{"password": ["<tangerine>"]}',
    '{"password": {"value": "<tangerine>"}}',
    '{"password": <83920174>}',
    '{"password": "<tangerine>", "value": 3}',
    '{\n  "name": "DB_PASSWORD",\n  "value": "<tangerine>"\n}',
    '{"user": "ann", "pass": "<tangerine>"}',
    '{"selector": "#password", "text": "<tangerine>"}',
    '{"Name": "/shop/db_password", "Type": "SecureString", "Value": "<tangerine>"}',
    "- name: SMTP_PASSWORD\n  value: <tangerine>",
    "client_secret: |\n  <tangerine>",
    "PGPASSWORD=<sw,or;d&fish> psql",
    "spring.datasource.password\t=\t<tangerine>",
    f"API_KEY_2=<{WORD}>",
    f"JWT_SECRET_FOR_ADMINS=<{HEX}>",
    f"**Password:** <{WORD}>",
    f"| password | <{WORD}> |",
    "my password is <tangerine>",
    f"the password for ann is “<{WORD}>”",
    f"Your API key: <{WORD}>",
    "Passwort: <Schwertfisch>",
    f"Incorrect API key provided: <{HEX}>",
    f"Password (temporary): <{WORD}>",
    f"SET PASSWORD FOR ann = '<{WORD}>'",
    f"ConvertTo-SecureString '<{WORD}>' -AsPlainText",
    f"htpasswd -bc users ann <{WORD}>",
    f"smbclient -U ann%<{WORD}> //files/shop",
    "('Authorization', 'Basic <YW5uOnB3>')",
    '{"value": "<tangerine>", "name": "DB_PASSWORD"}',
    f"Pwd={{<{WORD}>}};",
    "password=<Winter.Holiday>",
    "mot de passe : <mandarine>",
    "<ann.lee>@example.org",
    "machine example.com login ann password <tangerine>",
    '{"credentials": {"region": {"id": 1}, "code": "<tangerine>"}}',
    "Wrong password: <correct horse battery>",
    '["password", "pin", "<tangerine>"]',
    "psql --password <expired>",
]
MARKUP = [
    '<add key="ClearTextPassword" value="tangerine" />',
    '<input name="password" type="password" value="tangerine">',
    '<wsse:Password Type="text">a tangerine</wsse:Password>',
    "<apiKey><![CDATA[tangerine]]></apiKey>",
    "<key>password</key>\n<string>tangerine</string>",
    "{'secret' => 'tangerine'}",
    "db:\n  passphrase: correct horse tangerine staple\n  port: 5432",
    "密码：tangerine，请登录",
]
ORDINARY = [
    "A basic understanding of bearer instruments is the key to success.",
    "The password field must have 8 characters; see the password reset page.",
    '{"max_tokens": 4096, "input_tokens": 1200, "tokenizer": "bpe"}',
    '{"key": "SHOP-1234", "author": "Ann Lee", "secretary": "Bob", "compass": "north"}',
    f'{{"id": "{UUID}"}}',
    "sorted(rows, key=lambda row: row.id)",
    f"commit {HEX}9f86d081 in trace {HEX}, image shop@sha256:{HEX}{HEX}",
    "tests/test_auth.py::test_password_reset PASSED\n10 passed, 0 failed",
    "class TestHttp2ServerConnectionPoolingWithTLS13(AbstractSingletonProxyFactoryBean2):",
    "/usr/lib/python3.11/site-packages/SQLAlchemy/dialects/PostgreSQL/AsyncPG_2024/base.py",
    "pip install sk-learn-compatible-tools; hf_hub_download_with_retry(); npm_config_cache_folder",
    "npm install react@18.2.0 @types/node@latest; uses: actions/checkout@v4; root@box:/app# a@b",
    "docker run -u 1000:1000 -p 8080:80 shop; mkdir -p build; git push -u origin main",
    "https://example.com:8443/search?q=refund+policy&page=2&code=DE#top",
    "http://localhost:3000/@vite/client",
    "deepseek-ai/DeepSeek-R1-Distill-Qwen-32B and Qwen/Qwen3-235B-A22B-Instruct-2507-FP8",
    f"chatcmpl-{MIX[:29]} asked for toolu_01{MIX[:26]}",
]


@pytest.mark.parametrize("form", PLACES)
def test_a_secret_is_taken_out_however_it_is_wrapped(form):
    """The secret is what stands between < and >."""
    secret = form[form.index("<") + 1 : form.index(">")]
    text = form.replace(f"<{secret}>", secret)
    for name, wrap in WRAPPINGS.items():
        shown = redact(wrap(text))
        assert not any(part in shown for part in (secret[:5], secret[-4:])), f"{name}: {shown}"


@pytest.mark.parametrize("label", ["password=", "DB_PASS: ", "apiKey = ", "token=", "the secret is ", "--pwd "])
@pytest.mark.parametrize(
    "value", ["my_secret", "expired", "none", "$ecret", "form.password", "hunter(2)", "/home/ann", "{abc}", "!!!", "7"]
)
def test_a_labelled_value_is_blanked_however_harmless_it_looks(label, value):
    assert redact(f"{label}{value}\nnext line") == f"{label}[redacted]\nnext line"


@pytest.mark.parametrize("text", MARKUP)
def test_a_labelled_value_is_taken_out_of_markup(text):
    assert "tangerine" not in redact(text) + redact(json.dumps(text, ensure_ascii=False))


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_stays_as_it_is(text):
    assert redact(text) == text
    assert redact(json.dumps(text)) == json.dumps(text)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('{"user": "ann", "password": "a b", "port": 5}', '{"user": "ann", "password": "[redacted]", "port": 5}'),
        (f"https://example.com/?token={WORD}&page=2", "https://example.com/?token=[redacted]&page=2"),
        (f"postgres://app:{WORD}@db/orders", "postgres://[redacted]@db/orders"),
        (f'"DB_PASS={WORD}\\nDB_HOST=db"', '"DB_PASS=[redacted]\\nDB_HOST=db"'),
        (f"-----BEGIN PRIVATE KEY-----\n{HEX}\n-----END PRIVATE KEY-----\nbad key", "[redacted]\nbad key"),
    ],
)
def test_what_surrounds_a_secret_stays_and_a_second_pass_changes_nothing(text, shown):
    assert redact(text) == redact(shown) == shown


def test_nearly_every_random_key_is_known_without_a_prefix_or_a_label():
    chance = random.Random(0)
    keys = ["".join(chance.choices(string.ascii_letters + string.digits + "+/", k=40)) for _ in range(2_000)]
    assert sum(redact(key) == "[redacted]" for key in keys) >= 0.99 * len(keys)


def test_a_secret_that_was_cut_earlier_does_not_show_its_start():
    assert redact(f"{'word ' * 100}postgres://app:swordf…") == f"{'word ' * 100}…"


@pytest.mark.timeout(120)
@pytest.mark.parametrize(
    "unit",
    [
        "key=",
        "password ",
        'token:"',
        "\\",
        "://a:",
        "mysql ",
        "sk-",
        "a@a.",
        "%25",
        "pass>",
        "-u a",
        "eyJ",
        "aB3/",
        "key\n",
        "pwd={",
        "sig=",
        "pwd ",
    ],
)
def test_hostile_text_takes_linear_time(unit):
    """Nothing is timed: a quadratic rule would run into the time-out."""
    size = 200_000
    assert len(Redactor(Content(max_chars=size))(unit * (size // len(unit)))) <= size


@given(st.lists(st.sampled_from([*"\"'\\=:@%<> \n…", "password", "key", "://", "%22", "&quot;", WORD]) | st.text()))
def test_any_text_gives_a_bounded_excerpt(parts):
    assert len(Redactor(Content(max_chars=40))("".join(parts))) <= 40
