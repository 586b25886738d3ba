"""The slash commands, with one module for each topic.

To add a command, write a function in the module that fits:

    @command("root", help="Show the project's folder", immediate=True)
    async def show_root(context: CommandContext) -> None:
        context.say(str(context.screen.root))

It is then in `/help` and in completion. A new module must also be listed in `registry.TOPICS`.
"""
