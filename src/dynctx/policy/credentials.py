"""The files in which programs keep a user's keys and logins."""

import os
from pathlib import Path

from dynctx.config.paths import home, user_folder

_IN_THE_HOME_FOLDER = (
    # Keys, key rings and logins to other machines.
    ".ssh .gnupg .netrc .authinfo .git-credentials .password-store .local/share/keyrings Library/Keychains "
    # Clouds and their tools.
    ".aws .azure .oci .kube .docker .boto .s3cfg .vault-token .terraformrc .terraform.d/credentials.tfrc.json "
    ".pulumi/credentials.json .databrickscfg .fly/config.yml "
    # Databases.
    ".pgpass .pg_service.conf .my.cnf .mylogin.cnf "
    # Package registries and model hubs.
    ".npmrc .yarnrc.yml .pypirc .gem/credentials .cargo/credentials .cargo/credentials.toml .composer/auth.json "
    ".m2/settings-security.xml .local/share/uv/credentials .cache/huggingface/token "
    ".cache/huggingface/stored_tokens .huggingface/token .kaggle "
    # Other agents.
    ".claude.json .claude/.credentials.json .codex/auth.json .gemini/oauth_creds.json .qwen/oauth_creds.json "
    ".pi/agent/auth.json .cursor/mcp.json .local/share/opencode/auth.json .aider.conf.yml"
).split()
_IN_THE_CONFIG_FOLDER = (
    "gh hub glab-cli git/credentials gcloud doctl rclone op sops/age containers/auth.json pypoetry/auth.toml "
    "composer/auth.json github-copilot cursor/auth.json"
).split()
_NAMED_BY_VARIABLES = {
    "AWS_SHARED_CREDENTIALS_FILE": "",
    "CLAUDE_CONFIG_DIR": ".credentials.json",
    "CODEX_HOME": "auth.json",
    "DOCKER_CONFIG": "config.json",
    "GNUPGHOME": "",
    "GOOGLE_APPLICATION_CREDENTIALS": "",
    "HF_HOME": "token",
    "KUBECONFIG": "",
    "NETRC": "",
    "PGPASSFILE": "",
}


def credential_paths() -> list[Path]:
    """Return the usual places, whether or not they exist. dynctx's own settings and sessions are among them."""
    user = Path.home().resolve()
    configs = {user / ".config", Path(os.environ.get("XDG_CONFIG_HOME") or user / ".config")}
    paths = [user / name for name in _IN_THE_HOME_FOLDER]
    paths += [config / name for config in configs for name in _IN_THE_CONFIG_FOLDER]
    for variable, name in _NAMED_BY_VARIABLES.items():
        values = map(Path, os.environ.get(variable, "").split(os.pathsep))
        paths += [value / name for value in values if value.is_absolute() and not value.is_relative_to("/dev")]
    paths += [home() / "oauth", home() / "projects", user_folder() / "settings.toml", user_folder() / "mcp.json"]
    return paths
