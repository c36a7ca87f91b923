"""Every key here is made up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rltrack.tracker.snapshot_policy import is_secret_file, masked

WORDS = "correct-horse-battery"  # Only its place can give it away.
RANDOM = "9f3a1c77e0b24d58a6c1f09e3b7d5a2c4e8f6b10"
BEGIN, END = (f"-----{word} PRIVATE KEY-----" for word in ("BEGIN", "END"))


def kept(path, text, committed=""):
    return masked(path, text.encode(), committed.encode()).decode()


def assert_masked(path, template, secret):
    for line_end in ("\n", "\r\n"):
        text = template.replace("\n", line_end)
        assert kept(path, text.replace("§", secret)) == text.replace("§", "[redacted]")


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("a.yaml", "api_key: |\n  §\n\n  §\nlr: 1\n"),
        ("a.yaml", "hub:\n  - token: >-  # Mine.\n      §\n    user: kim\n"),
        ("a.yaml", "api_key:\n  §\nlr: 1\n"),
        ("a.yaml", "api_keys:\n- §\n- '§'\nenvs:\n- grid\n"),
        ("a.yaml", "api_keys: [§, §]\n"),
        ("a.yaml", "api_key: &shared §\nother:\n  api_key: *shared\n"),
        ("a.yaml", "wandb:\n  project: maze\n  key: §\nsort:\n  key: return\n"),
        ("a.yaml", "env:\n  - name: HF_TOKEN\n    value: §\n  - name: MODE\n    value: fast\n"),
        ("a.json", '{\n  "api_key":\n    "§",\n  "api_keys": [\n    "§",\n    "§"\n  ]\n}\n'),
        ("a.json", '[{"name": "HF_TOKEN", "value": "§"}]'),
        ("a.toml", 'password = """\n§\n"""\n[wandb]\nkey = "§"\nproject = "maze"\n'),
        ("a.xml", '<user>kim</user><password>§</password><add key="ApiKey" value="§"/>'),
        ("hosts.txt", "machine h login u password §\ndefault login u password §\n"),
        ("hosts.txt", "machine hub.example\n  login kim\n  password §\n"),
        ("hosts.txt", "machine h password § login u\n"),
        ("a.sh", 'printf "machine h\\n login u\\n password §\\n" > ~/.netrc\n'),
        ("a.py", 'file.write("machine hub.example login kim password §")\n'),
        ("a.py", 'CONFIG = """\napi_key: |\n  §\n"""\n'),
        ("a.py", 'get(url, auth=("kim", "§"))\npassword = """§"""\n'),
        ("a.sh", "curl -s -u kim:§ $URL\nsshpass -p '§' ssh gpu\nmysql -u kim -p§\n"),
        ("a.sh", "docker login -u kim -p §\necho § | docker login --password-stdin\n"),
    ],
)
def test_any_value_goes_from_a_place_that_holds_secrets(path, template):
    assert_masked(path, template, WORDS)


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("a.py", 'key = os.getenv("WANDB_API_KEY") or "§"\n'),
        ("a.py", 'API_KEY = (\n    "§"\n    "§"\n)\nAPI_KEYS = ["§", "§"]\n'),
        ("a.py", 'MISTRAL_KEY = "§"\nhuggingface_hub.login("§")\n'),
        ("a.py", '# my api_key is §\nJOB = """\nexport WANDB_API_KEY=§\n"""\n'),
        ("a.h", '#define API_KEY "§"\n'),
        ("a.rs", 'const API_KEY: &str = "§";\n'),
        ("a.go", 'apiKey := "§"\n'),
        ("a.R", 'api_key <- "§"\n'),
        ("Makefile", "WANDB_API_KEY ?= §\nHF_TOKEN := §\n"),
        ("a.sh", "aws configure set aws_secret_access_key §\nset -x HF_TOKEN §\n"),
        ("kaggle.json", '{"username": "kim", "key": "§"}'),
        ("a.yaml", "credentials:\n  user: kim\n  wandb: §\n"),
        ("a.ipynb", '"wandb.login(key=\\"§\\")\\n",\n"%env WANDB_API_KEY §\\n"\n'),
    ],
)
def test_a_random_word_goes_after_a_secrets_name_in_any_syntax(path, template):
    assert_masked(path, template, RANDOM)


def test_a_password_goes_whole_whatever_it_holds():
    assert_masked("a.yaml", "password: §  # Mine.\n", "two words; and&more")
    assert_masked("a.ini", "[db]\npassword = §\n", "two words, or three")


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.yaml", "prompt: |\n  Say the password.\neos_token: |\n  end-of-the-text\n"),
        ("a.yaml", "api_key: ${{ secrets.KEY }}\ntoken: ${oc.env:HF_TOKEN}\npassword: ???\n"),
        ("a.yaml", f"auth:\n  type: basic\ncache_key: {RANDOM}\nrevision: {RANDOM}\n"),
        ("a.yaml", "secrets:\n  - db_login\napi_key:\nseed: 1\nkey: ppo_v2_lr3e4_seed1_run2\n"),
        ("a.sh", 'export HF_TOKEN=$(cat ~/.hf)\nAPI_KEY="$1"\n: "${HF_TOKEN:?set it}"\n'),
        ("a.sh", "echo machine h login u password $PASS\ncurl -u kim:$PASS x\nmkdir -p out\n"),
        ("a.md", "The machine learning password reset: the default login and password are set."),
        ("a.py", f'if line.startswith("{BEGIN}"):\n    load(line)\n'),
        ("a.py", f'load(token, "{RANDOM}")\nCACHE_KEY = "{RANDOM}"\nif token:\n    train()\n'),
        ("a.py", 'SECRET_KEYS = ["api_key", "password"]\napi_key = getS3V2Key4User(user)\n'),
    ],
)
def test_ordinary_files_are_kept_as_they_are(path, text):
    assert kept(path, text) == text


@pytest.mark.parametrize(
    "template", ["api_key: |\n  §\n", "machine h\nlogin u\npassword §\n", f"{BEGIN}\n§\n{END}\n"]
)
def test_a_new_value_goes_though_the_lines_that_name_it_are_committed(template):
    committed, edited, wanted = (template.replace("§", v) for v in ("TODO", WORDS, "[redacted]"))

    assert kept("a.txt", edited, committed) == wanted


def test_a_program_still_parses_without_its_private_key():
    code = f'KEY = (\n    "{BEGIN}\\n"\n    "{RANDOM}\\n"\n    "{END}"\n)\n'

    assert kept("a.py", code) == "KEY = (\n" + '    "[redacted]"\n' * 3 + ")\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_wide_text_is_left_out_only_for_a_new_secret(encoding):
    secret, harmless = (f"{line}\r\n".encode(encoding) for line in (f"api_key: {WORDS}", "lr: 1"))

    assert masked("a.yaml", secret, b"") is None
    assert masked("a.yaml", harmless, b"") == harmless
    assert masked("a.yaml", secret + harmless, secret) == secret + harmless


def test_files_that_hold_only_logins_are_left_out():
    for name in ("_netrc", "docker/netrc", ".git-credentials", "rclone.conf", "kubeconfig"):
        assert is_secret_file(name, is_committed=False), name


PIECES = [
    "api_key",
    ": ",
    "=",
    "|",
    "\n",
    "\r",
    "  ",
    "- ",
    '"',
    '"""',
    "[",
    "]",
    BEGIN,
    END,
    RANDOM,
]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_masking_keeps_every_line_in_its_place(text):
    assert kept("a.yaml", text).count("\n") == text.count("\n")
