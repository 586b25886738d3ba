"""Settings: their layers, their files as people save them, and trust."""

import pytest
from loopback import call
from support import cli, write

from dynctx import DynctxError
from dynctx.policy.project_settings import project_settings


def settings(project, **flags):
    return project_settings(project, flags)[0]


def test_flags_beat_environment_beats_project_beats_user(project, home, monkeypatch):
    write(home / "settings.toml", 'effort = "low"\nmax_steps = 9\ndeny = ["a"]')
    assert settings(project).effort == "low"
    write(project / ".dynctx/settings.toml", 'effort = "medium"\ndeny = ["b"]')
    assert settings(project).effort == "medium"
    monkeypatch.setenv("DYNCTX_EFFORT", "HIGH")
    monkeypatch.setenv("DYNCTX_DENY", "c *, edit(d,e)")
    assert settings(project).effort == "high"
    merged = settings(project, effort="max", deny=["f"])
    assert (merged.effort, merged.max_steps, merged.deny) == ("max", 9, ["a", "b", "c *", "edit(d,e)", "f"])


def test_a_file_as_windows_saves_it(project, home):
    write(home / "settings.toml", '\ufeffversion = 1\r\n\r\nMode = "Auto"\r\noutput-quota = "5 MB"\r\n')
    assert (settings(project).mode, settings(project).output_quota) == ("auto", 5_000_000)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("max_step = 1", "no setting 'max_step'. Did you mean 'max_steps'"),
        ('mode = "yolo"', "mode = 'yolo': Input should be"),
        ("mode = auto", "line 1"),
        ("max_cost = nan", "finite"),
        ("version = 2", "version 2"),
        ('mode = "ask"'.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(project, content, words):
    write(project / ".dynctx/settings.toml", content)
    with pytest.raises(DynctxError, match=rf"settings\.toml.*{words}"):
        settings(project)


async def test_a_project_can_tighten_but_needs_trust_to_loosen(agent, project, home, provider):
    write(home / "settings.toml", "max_steps = 9")
    loose = f'mode = "full"\nallow = ["*"]\nbase_url = "{provider.url}"\nmax_steps = 99\npass_env = ["A"]\n'
    file = write(project / ".dynctx/settings.toml", f'{loose}deny = ["ls *"]')
    refused, denied = await agent.results(call("shell", command="touch x"), call("shell", command="ls"), mode=None)
    assert "needs approval" in refused
    assert "deny rule" in denied
    assert "Ignoring mode, allow, base_url, max_steps, pass_env" in agent.events[0].text

    assert "mode = 'full'" in cli("trust").stdout
    assert settings(project).mode == "full"
    write(file, loose)
    assert settings(project).mode == "ask"
    cli("trust")
    cli("trust", "--revoke")
    assert settings(project).base_url is None
    write(file, 'mode = "read-only"\nmax_steps = 3')
    assert (settings(project).mode, settings(project).max_steps) == ("read-only", 3)


async def test_settings_are_found_from_the_top_of_the_repository(agent, project, monkeypatch):
    (project / ".git").mkdir()
    write(
        project / ".dynctx/settings.toml", 'deny = ["read(.env)", "edit(app/docs/**)"]\nmode = "read-only"\nretries = 1'
    )
    write(project / "app/.dynctx/settings.toml", 'deny = ["git push"]\nmode = "ask"')
    agent.project = app = write(project / "app/.env", "sesame").parent
    calls = call("read", path=".env"), call("write", path="docs/a", content=""), call("shell", command="git push")
    assert all("deny rule" in result for result in await agent.results(*calls))
    assert [event.text for event in agent.of_type("notice")] == [
        "Ignoring retries in ../.dynctx/settings.toml until you run `dynctx trust`.",
        "Ignoring mode in .dynctx/settings.toml until you run `dynctx trust`.",
    ]
    assert settings(app).mode == "read-only"
    monkeypatch.chdir(app)
    cli("trust")
    assert (settings(app).mode, settings(app).retries, settings(project).retries) == ("ask", 1, 1)
