from tricore.commands.main import main

main()
