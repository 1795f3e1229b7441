"""Samples are put together from pieces, so that secret scanners find nothing in this file."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.masking.forms import false_alarms, forms, misses, samples
from sessionferry import redact
from sessionferry.redact import mask, mask_counted, mask_data
from sessionferry.redact.shapes import LAST_RULES, RULES


def noise(length):
    return ("q7Zp2LmX" + "9vRt4KcW" + "8bNd3HsJ") * (length // 24) + "f5Gy6TeU1aQw0ErT7yUi2OpA"[: length % 24]


WORD = "hunter" + "2"
HEX = "9f3c1a7e" + "52b8d046" + "e1c7a390" + "4bd2f685"
BEGIN, END = (f"-----{edge} RSA PRIVATE" + " KEY-----" for edge in ("BEGIN", "END"))
KEYS = [
    ("anthropic-key", "sk-ant-" + "api03-" + noise(90)),
    ("openai-key", "sk-" + "proj-" + noise(60)),
    ("api-key", "sk-" + noise(48)),
    ("aws-key", "AKIA" + noise(16).upper()),
    ("aws-key", "ASIA" + noise(16).upper()),
    ("github-token", "ghp_" + noise(36)),
    ("github-token", "github_pat_" + noise(22) + "_" + noise(59)),
    ("gitlab-token", "glpat-" + noise(20)),
    ("slack-token", "xox" + "b-1234567890-" + noise(24)),
    ("slack-token", "xapp-" + "1-A012-" + noise(24)),
    ("google-key", "AIza" + noise(35)),
    ("google-token", "ya29." + noise(60)),
    ("google-secret", "GOCSPX-" + noise(28)),
    ("stripe-key", "sk_" + "live_" + noise(24)),
    ("stripe-key", "sk_" + "test_" + noise(24)),
    ("stripe-key", "whsec_" + noise(32)),
    ("npm-token", "npm_" + noise(36)),
    ("pypi-token", "pypi-" + "AgEIcHlwaS5vcmc" + noise(60)),
    ("huggingface-token", "hf_" + noise(34)),
    ("groq-key", "gsk_" + noise(52)),
    ("xai-key", "xai-" + noise(80)),
    ("docker-token", "dckr_pat_" + noise(27)),
    ("sendgrid-key", "SG." + noise(22) + "." + noise(43)),
    ("tencent-key", "AKID" + noise(32)),
    ("alibaba-key", "LTAI" + noise(20)),
    ("private-key", "AGE-SECRET-" + "KEY-1" + noise(58).upper()),
    ("vault-token", "hvs." + noise(30)),
    ("tailscale-key", "tskey-" + "auth-" + noise(40)),
    ("volcengine-key", "AKLT" + noise(43)),
    ("baidu-key", "bce-v3/" + "ALTAK-" + noise(21) + "/" + HEX),
    ("dingtalk-secret", "SEC" + HEX * 2),
    ("serverchan-key", "SCT" + "123456T" + noise(24)),
    ("zhipu-key", HEX + "." + noise(16)),
    ("jwt", "eyJ" + noise(20) + ".eyJ" + noise(40) + "." + noise(43)),
    ("private-key", f"{BEGIN}\n{noise(64)}\n{noise(64)}\nAb==\n{END}"),
    ("private-key", f"{BEGIN}\\n{noise(64)}\\n{noise(30)}\\n{END}"),
]
IN_CONTEXT = [
    ("private-key", "§\n\nThat is the start.", f"{BEGIN}\n{noise(64)}\n{noise(64)}"),
    ("private-key", "cut: §", f"{BEGIN}\\n{noise(64)}\\n{noise(7)}"),
    ("private-key", "tail -3 id_rsa\n§\ndone", f"{noise(64)}\n{noise(64)}\nAb==\n{END}"),
    ("private-key", "1\t§", f"{BEGIN}\n     2\t{noise(64)}\n     3\t{noise(64)}"),
    ("slack-webhook", "https://hooks.slack.com/services/§", "T01234567/B01234567/" + noise(24)),
    ("token", 'curl -H "Authorization: Bearer §" x', noise(12)),
    ("token", "send bearer § along", noise(32)),
    ("token", "Authorization: token §", noise(40)),
    ("password", '{"Authorization": "Basic §"}', "dXNlcjpw" + "YXNzd29yZA=="),
    ("password", "postgres://app:§@db.example.com:5432/shop", "p@ss" + WORD),
    ("password", "redis://:§@localhost", "swordfish"),
    ("password", "DB_PASSWORD=§\nDB_USER=app", "swordfish"),
    ("password", "DB_PASS=§ ./run", WORD),
    ("password", "  POSTGRES_PASSWORD: §\n", "mysecret" + "password"),
    ("password", "db:\n  password: §\n  user: app", "swordfish"),
    ("password", "password: § # old", "S3cr3t!" + "#x"),
    ("password", '{"password": "§", "user": "app"}', 'two \\"words'),
    ("password", '{\\"password\\":\\"§\\",\\"user\\":\\"app\\"}', WORD),
    ("password", "İİ password: str = '§'", WORD),
    ("password", "Server=db;Pwd=§;Uid=app", WORD),
    ("secret", 'config["client_secret"] = "§"', noise(30)),
    ("token", "https://example.com/?access_token=§&page=2", noise(30)),
    ("key", "AWS_SECRET_ACCESS_KEY=§", noise(20) + "/+" + noise(18)),
    ("key", "const apiKey = `§`;", noise(20)),
    ("key", "X-Api-Key: §", "123e4567-e89b-42d3-" + "a456-426614174000"),
    ("password", "数据库密码是§，别外传", WORD),
    ("password", "密码：§请保存", "swordfish"),
    ("password", "口令为 §", "123456"),
    ("key", "密钥: §", noise(16)),
    ("token", "令牌=§", noise(16)),
    ("token", "deploy --auth-token § --yes", noise(20)),
    ("password", "login --password '§'", "swordfish"),
    ("password", "login --password=§ now", "swordfish"),
    ("password", "mysql -u root -p§ shop", WORD),
    ("password", "sshpass -p '§' ssh host", WORD),
    ("password", "redis-cli -h db -a § ping", WORD),
    ("password", "docker login -u me -p §", WORD),
    ("password", "curl -s -u me:§ https://example.com", WORD),
    ("password", "DB_PASSWORD=§ ./run", "Tr0ub4dor&3(x)y.z"),
    ("password", 'PASSWORD="§"', "Pässw0rd!2024"),
    ("secret", "JWT_SECRET=§", "-a.b&" + WORD),
    ("token", "API_TOKEN_PROD=§", noise(24)),
    ("key", "AZURE_OPENAI_KEY=§", noise(32)),
    ("password", "postgres://admin:§@db.example.com/x", "pa/ss#" + WORD),
    ("password", "root:§@tcp(db:3306)/shop", WORD),
    ("password", "Server=db;Password=§;", "Sunshine"),
    ("password", "<password>§</password>", WORD),
    ("password", "CREATE USER app WITH PASSWORD '§';", WORD),
    ("password", "CREATE USER app IDENTIFIED BY '§';", WORD),
    ("password", "define('DB_PASSWORD', '§');", noise(12)),
    ("secret", '{"name": "APP_SECRET", "value": "§"}', noise(12)),
    ("token", "ENV NPM_TOKEN §", noise(20)),
    ("key", "aws configure set aws_secret_access_key §", noise(40)),
    ("password", '{"auth": "§"}', noise(28)),
    ("private-key", "client-key-data: §", noise(60)),
    ("token", "https://example.com/blob?sv=2020&sig=§", noise(30)),
    ("token", "https://example.com/api/webhooks/123456789012345678/§", noise(40)),
    ("token", "https://api.telegram.org/bot123456789:§/getMe", noise(35)),
    ("token", "Cookie: theme=dark; sid=§; lang=en", noise(26)),
    ("token", "Authorization: §", noise(26)),
    ("token", "https://§@git.example.com/a/b", HEX),
    ("token", "https://open.feishu.cn/open-apis/bot/v2/hook/§", HEX),
    ("password", "- name: DB_PASSWORD\n  value: §\n- name: PORT\n  value: '8080'", WORD),
    ("secret", "data:\n  url: §\nkind: Secret", noise(20)),
    ("password", "${DB_PASSWORD:-§}", "swordfish"),
    ("password", "DB_PASSWORD_PROD='§'", "swordfish"),
    ("password", "machine example.com login me password §", "swordfish"),
    ("password", "/review password=§", WORD + "pass"),
    ("password", "mariadb -p§", WORD),
    ("password", "HTTPBasicAuth('me', '§')", WORD),
    ("private-key", "MNEMONIC='§'", " ".join(["maple", "harbor", "walrus"] * 4)),
    ("key", "秘钥：§", noise(16)),
    ("api-key", "vendor_§", noise(40)),
]
HARMLESS = [
    "token = get_token()",
    "max_tokens=4096, token_count: 123456, token: 12345678",
    "def login(password: str, api_key: Optional[str] = None, secret: SecretStr): ...",
    "connect(password=password, token=self.token, api_key=settings.API_KEY, secret=app_secret)",
    'password = os.environ["DB_PASSWORD"]; apiKey: process.env.KEY',
    'if password == "" or token === other: pass',
    'getpass("Password: ") + input("name")',
    'token = "identifier"; eos_token="<|endoftext|>"; key = "user:1234"',
    "API_KEY=your-api-key-here TOKEN=<token> PASSWORD=******** SECRET=xxxxxxxx",
    "sk-ant-your-api-key-goes-right-here sk-" + "x" * 40 + " API_KEY=sk-...",
    'PASSWORD=$DB_PASSWORD TOKEN=${TOKEN} secret: "{{ vault_secret }}" token: ${{ secrets.TOKEN }}',
    "Authorization: Bearer $TOKEN, Bearer YOUR_API_TOKEN, bearer authentication, basic understanding",
    "PWD=/home/dev/shop OLDPWD=/tmp private_key: ~/.ssh/id_ed25519 secret=./secrets/app.json",
    "postgres://user:password@host postgres://app:${PW}@db http://localhost:8080/a@b git@host:a/b.git",
    "123e4567-e89b-42d3-a456-426614174000 commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
    "task-runner-with-a-very-long-name sk-learn-compatible-estimator-v2 npm_config_registry hf_hub_download",
    "use the --password flag, or --token option; mysql -p shop; mkdir -p build",
    f'text.startswith("{BEGIN}") and text.endswith("{END}")',
    "密码：请联系管理员。Enter the password: then press return. 12 passed, bypass=enabled",
    '"password": "Enter your password", "api_key": "OPENAI_API_KEY"',
    "--- PASS: TestE2E_BasicWorkflow (1s)\nAll tests pass: `mise run test:ci`, so pass retries=0",
    'APIKey: "test-key", {"SECRET_BLOCK": session}, a library identified by \'name\'',
]
SAMPLES = [key for _, key in KEYS] + [around.replace("§", secret) for _, around, secret in IN_CONTEXT]


@pytest.mark.parametrize("around", ["§", "use §.", "我的是§请保密", '"a\\n§"', "API_KEY=§\n", "Bearer §"])
def test_a_key_is_masked_wherever_it_stands(around):
    for kind, key in KEYS:
        assert mask_counted(around.replace("§", key)) == (around.replace("§", f"[masked:{kind}]"), 1)


@pytest.mark.parametrize(("kind", "around", "secret"), IN_CONTEXT, ids=[around for _, around, _ in IN_CONTEXT])
def test_only_the_secret_goes(kind, around, secret):
    assert mask_counted(around.replace("§", secret)) == (around.replace("§", f"[masked:{kind}]"), 1)


def test_every_rule_has_a_sample():
    texts = SAMPLES + [next(samples(form))[0] for form in forms("development", "secret")]
    for rule in RULES + LAST_RULES:
        assert any(list(rule.spans(text, text.lower())) for text in texts), rule.trigger


def test_every_form_that_the_rules_were_written_from_is_judged_right():
    assert [form for form in forms("development", "secret") if misses(form, mask)] == []
    assert [form for form in forms("development", "innocent") if false_alarms(form, mask)] == []


@pytest.mark.parametrize("text", HARMLESS)
def test_ordinary_text_stays(text):
    assert mask_counted(text) == (text, 0)


@given(st.lists(st.sampled_from([*SAMPLES, *HARMLESS, *" \n\"'=:@\\"]) | st.text(max_size=3), max_size=6))
def test_masked_text_holds_no_secret(pieces):
    masked = mask("".join(pieces))
    assert mask_counted(masked) == (masked, 0)


def test_data_is_masked_by_content_and_by_name():
    data = {"env": [{"apiKey": WORD, "note": KEYS[0][1]}], "args": ["--password", "plain", "-v"]}
    harmless = {"max_tokens": "4096", "token": 5, "password": "$PW", "secret": "", "key": "Enter", "pwd": "/tmp"}
    masked, count = mask_data(data | harmless)
    assert count == 3
    assert masked == harmless | {
        "env": [{"apiKey": "[masked:secret]", "note": "[masked:anthropic-key]"}],
        "args": ["--password", "[masked:password]", "-v"],
    }
    assert mask_data(masked) == (masked, 0)
    assert data["args"][1] == "plain"


def test_deeply_nested_data_is_masked():
    data = KEYS[0][1]
    for _ in range(700):
        data = [data]
    masked, count = mask_data(data)
    assert count == 1
    assert KEYS[0][1] not in repr(masked)


@pytest.mark.parametrize("piece", ["a", " ", "-", "-eyJ", "://a:", "token=", "sk-", "bearer ", f"{BEGIN}\n"])
def test_repetitive_text_does_not_hang(piece):
    assert mask(f"PRIVATE KEY {piece * (100_000 // len(piece))}\n{KEYS[0][1]}").endswith("\n[masked:anthropic-key]")


def test_nothing_is_compiled_without_a_trigger():
    script = "import re; re._compile = None; from sessionferry.redact import mask; print(mask('plain words'))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "plain words\n"


def test_colour_codes_hide_no_secret_and_stay_where_there_is_none():
    coloured = f"\x1b[01;31m\x1b[KAPI_KEY\x1b[m\x1b[K={noise(20)} \x1b[32m{KEYS[5][1]}\x1b[0m"
    assert mask(coloured) == "API_KEY=[masked:key] [masked:github-token]"
    assert mask("\x1b[32mok\x1b[0m") == "\x1b[32mok\x1b[0m"


def test_argument_lists_name_value_pairs_and_numbers_are_masked():
    data = [["mysql", "-u", "root", f"-p{WORD}"], {"name": "DB_PASSWORD", "value": WORD}, {"password": 12345678}]
    masked, count = mask_data(data)
    assert (count, WORD in str(masked), "12345678" in str(masked)) == (3, False, False)


@pytest.mark.parametrize("colour", ["", "\x1b[31m"])
def test_a_huge_text_is_masked_across_the_seams_of_its_windows(monkeypatch, colour):
    text = "".join(f"{'.' * gap} {colour}{secret} \n" for gap, (_, secret) in enumerate(KEYS))
    whole = mask_counted(text)
    monkeypatch.setattr(redact, "_WINDOW", 37)
    monkeypatch.setattr(redact, "_OVERLAP", 300)
    assert mask_counted(text) == whole
    assert whole[1] == len(KEYS)
    assert mask(f"{'.' * 30} {colour}ghp_{noise(900)} and more").endswith("[masked:github-token] and more")
