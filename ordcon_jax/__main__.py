from ordcon_jax.cli import main

raise SystemExit(main())
