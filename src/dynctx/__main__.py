from dynctx.cli import main

main(prog_name="dynctx")
