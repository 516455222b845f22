from armpy_cli.main import main

main()
