"""One conversation in one project, and the parts that it is made of."""

from collections.abc import Mapping
from pathlib import Path

from dynctx.config.settings import Settings
from dynctx.context.limits import ModelLimits
from dynctx.context.state import ContextState
from dynctx.events import Event, Note
from dynctx.policy.actions import Action
from dynctx.policy.policy import Policy
from dynctx.session.agents_md import AgentsMdLoader
from dynctx.session.bus import EventBus
from dynctx.session.checklist import Checklist
from dynctx.session.command_hooks import CommandHooks
from dynctx.session.files import SessionFiles
from dynctx.session.outputs import OutputFiles
from dynctx.session.permissions import Approver, Permissions
from dynctx.session.project import Project
from dynctx.shell.jobs import Jobs
from dynctx.store.context import ContextFolder


class Session:
    """What tools and strategies work with.

    `id`, `root`, `settings`, `context`, `note`, `emit` and `permit` are public. The rest may change.
    """

    def __init__(
        self,
        project: Project,
        settings: Settings,
        state: ContextState,
        arms: Mapping[str, bool],
        approve: Approver | None = None,
        parent_outputs: OutputFiles | None = None,
    ) -> None:
        self.project = project
        self.settings = settings
        self.state = state
        self.arms = dict(arms)
        """Each strategy's name, and whether it is on rather than replaced by its control."""
        self.bus = EventBus(project.secrets)
        self.files = SessionFiles(project.root, project.context)
        self.jobs = Jobs(project.shell, project.context, settings.output_quota)
        self.outputs = parent_outputs or OutputFiles(
            project.context, self.bus, settings.session_quota, self.jobs.open_logs
        )
        self.command_hooks = CommandHooks(project, settings, self.bus, self.outputs)
        self.permissions = Permissions(project, self.bus, self.command_hooks, approve)
        self.agents_md = AgentsMdLoader(project, settings, self.files, state, self.emit)
        self.checklist = Checklist(project.context, state, self.emit)

    def branch(self, settings: Settings, state: ContextState) -> "Session":
        """Return a session for a subagent: the same project, with a conversation and events of its own."""
        branch = Session(self.project, settings, state, self.arms, self.permissions.approve, self.outputs)
        branch.files.copies = self.files.copies
        return branch

    def observe(self, event: Event) -> None:
        """Bring every part up to date with an event, whether new or from the journal."""
        self.state.observe(event)
        self.files.observe(event)
        self.outputs.observe(event)

    @property
    def id(self) -> str:
        return self.project.folder.id

    @property
    def root(self) -> Path:
        return self.project.root

    @property
    def context(self) -> ContextFolder:
        """The folder `$CTX`."""
        return self.project.context

    @property
    def policy(self) -> Policy:
        return self.project.policy

    @property
    def limits(self) -> ModelLimits:
        return self.state.limits

    def emit(self, event: Event) -> None:
        """Store an event, and hand it to every subscriber."""
        self.bus.emit(event)

    def note(self, source: str, text: str, *, topic: str | None = None) -> None:
        """Tell the model something with the next request, at the expense of `source`.

        A note that repeats the last one on its `topic` is not sent.
        """
        note = Note(source=source, text=text, topic=topic)
        if self.state.is_news(note):
            self.emit(note)

    async def permit(self, action: Action) -> None:
        """Return if `action` may go ahead, asking the user where policy says so. Otherwise raise `DynctxError`."""
        await self.permissions.permit(action)
