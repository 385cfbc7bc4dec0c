from tricore.cli.main import main

main()
