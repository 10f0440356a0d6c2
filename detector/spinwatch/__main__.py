from spinwatch.cli.main import main

main()
