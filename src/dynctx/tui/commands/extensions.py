"""These commands list MCP servers, skills and subagents, and review what the project brings."""

from dynctx.strategies.agents import Agents
from dynctx.strategies.mcp import ServerUser
from dynctx.tui.commands.base import CommandContext, command
from dynctx.tui.confirmations import settle_trust
from dynctx.tui.render.blocks import listing_block


@command("mcp", help="The MCP servers and their state", immediate=True)
async def list_servers(context: CommandContext) -> None:
    strategies = [each for each in context.session.live.loop.strategies if isinstance(each, ServerUser)]
    servers = {name: server.status for strategy in strategies for name, server in strategy.servers.items()}
    context.screen.say(listing_block(servers, "There are no MCP servers. `dynctx mcp add` sets one up."))


@command("skills", help="The skills; /NAME uses one", immediate=True)
async def list_skills(context: CommandContext) -> None:
    skills = {f"/{name}": skill.description for name, skill in context.session.live.composer.skills.items()}
    context.screen.say(listing_block(skills, "There are no skills. `dynctx skills` makes and lists them."))


@command("agents", help="The subagents that the model can hand a task to", immediate=True)
async def list_agents(context: CommandContext) -> None:
    strategies = [each for each in context.session.live.loop.strategies if isinstance(each, Agents)]
    agents = {name: each.description for strategy in strategies for name, each in strategy.definitions.items()}
    context.screen.say(listing_block(agents, "There are no subagents. Each is a Markdown file in .claude/agents."))


@command("trust", help="Review the settings, hooks and servers that wait for your trust")
async def review_trust(context: CommandContext) -> None:
    if await settle_trust(context.screen, context.screen.root, context.session.flags(), again=True):
        context.say("Trusted. It holds from the next session on: /new starts one.")
    else:
        context.say("Nothing more is trusted.")
