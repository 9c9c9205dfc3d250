from bgpath.cli.main import main

raise SystemExit(main())
