from jaxchoice.cli.main import main

raise SystemExit(main())
