"""What a key's name says of its value: `hub_token` holds a secret, and `pad_token` does not."""

from __future__ import annotations

import re
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise


class Secrecy(IntEnum):
    NONE = 0
    HOST = 1
    POSSIBLE = 2  # `secret` or `goal_token`, which may as well be part of a game.
    PASSWORD = 3
    CREDENTIAL = 4


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_LONGEST_KEY = 128
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ISSUERS = _words(
    "access account admin anthropic api app auth aws azure bearer bot client comet consumer deploy"
    " encryption face gemini gh github gitlab google hf hub huggingface jwt licence license mlflow"
    " neptune ngc oauth openai private pypi refresh sas secret service session signing slack ssh"
    " subscription tracking vault wandb webhook"
)
_VOCABULARY = _words(
    "action additional answer assistant audio blank boi bos by class cls decoder delimiter end eoi"
    " eom eos eot every first image last mask new newline next of one pad padding per placeholder"
    " prefix query response sep separator single sos special start step stop suffix system think"
    " to tokenizer truncate unk unknown user video vision"
)
# A last word that makes the value a fact about the secret, such as where to find it.
_DESCRIBING = _words(
    "budget count dim dir enabled env field file format id ids len length limit method mode name"
    " path policy required size timeout ttl type uri url usage var variable"
)
_PASSWORDS = _words("password passwords passwd passphrase pgpassword sshpass")
_CREDENTIALS = _words("apikey apitoken accesskey accesstoken authtoken privatekey secretkey")
_CREDENTIALS_IF_LAST = _words("auth authorization bearer cookie credential credentials creds")
_HOSTS = re.compile(r"(^| )(host|hosts|hostnames?|(host|node) ?(name|list)|master addr|fqdn)$")


def secrecy(key: str) -> Secrecy:
    return _secrecy(key[-_LONGEST_KEY:])


@lru_cache(maxsize=8192)
def _secrecy(key: str) -> Secrecy:
    words = [word.lower() for word in _WORD.findall(key)]
    if not words:
        return Secrecy.NONE
    before, last = ["", *words][-2:]
    if _HOSTS.search(" ".join(words)):
        return Secrecy.HOST
    if last in _DESCRIBING:
        return Secrecy.CREDENTIAL if words[-3:] == ["access", "key", "id"] else Secrecy.NONE
    if last in _CREDENTIALS_IF_LAST or not _CREDENTIALS.isdisjoint(words):
        return Secrecy.CREDENTIAL
    for issuer, noun in pairwise(words):
        is_plural = noun == "tokens" and issuer in ("access", "api", "auth")  # Others are counts.
        if is_plural or (issuer in _ISSUERS and noun in ("key", "keys", "token", "secret", "pat")):
            return Secrecy.CREDENTIAL
    if not _PASSWORDS.isdisjoint(words):
        return Secrecy.PASSWORD if len(words) == 1 or last not in _PASSWORDS else Secrecy.CREDENTIAL
    if (last == "pwd" and before) or (last == "pass" and before in ("db", "smtp", "user", "proxy")):
        return Secrecy.CREDENTIAL
    if last in ("secret", "secrets") or (last == "token" and before not in _VOCABULARY):
        return Secrecy.POSSIBLE
    return Secrecy.NONE
