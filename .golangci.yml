version: "2"

run:
  relative-path-mode: cfg

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
  # A finding that is excluded must not hide another on the same line.
  uniq-by-line: false

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gocritic
    - gomoddirectives
    - godox
    - intrange
    - makezero
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign

  settings:
    depguard:
      rules:
        # reactor < shard < storage < replica < partition < cluster < group, txn < schema < net < broker < cmd
        reactor:
          files: ["${base-path}/reactor/**"]
          deny:
            - {pkg: pandad/shard, desc: &upward a package imports only the layers below it}
            - {pkg: pandad/storage, desc: *upward}
            - {pkg: pandad/replica, desc: *upward}
            - {pkg: pandad/partition, desc: *upward}
            - {pkg: pandad/cluster, desc: *upward}
            - {pkg: pandad/group, desc: *upward}
            - {pkg: pandad/txn, desc: *upward}
            - {pkg: pandad/schema, desc: *upward}
            - {pkg: pandad/net, desc: *upward}
            - {pkg: pandad/broker, desc: *upward}
            - {pkg: pandad/cmd, desc: *upward}
        shard:
          files: ["${base-path}/shard/**"]
          deny:
            - {pkg: pandad/storage, desc: *upward}
            - {pkg: pandad/replica, desc: *upward}
            - {pkg: pandad/partition, desc: *upward}
            - {pkg: pandad/cluster, desc: *upward}
            - {pkg: pandad/group, desc: *upward}
            - {pkg: pandad/txn, desc: *upward}
            - {pkg: pandad/schema, desc: *upward}
            - {pkg: pandad/net, desc: *upward}
            - {pkg: pandad/broker, desc: *upward}
            - {pkg: pandad/cmd, desc: *upward}
        storage:
          files: ["${base-path}/storage/**"]
          deny:
            - {pkg: pandad/replica, desc: *upward}
            - {pkg: pandad/partition, desc: *upward}
            - {pkg: pandad/cluster, desc: *upward}
            - {pkg: pandad/group, desc: *upward}
            - {pkg: pandad/txn, desc: *upward}
            - {pkg: pandad/schema, desc: *upward}
            - {pkg: pandad/net, desc: *upward}
            - {pkg: pandad/broker, desc: *upward}
            - {pkg: pandad/cmd, desc: *upward}
        replica:
          files: ["${base-path}/replica/**"]
          deny:
            - {pkg: pandad/partition, desc: *upward}
            - {pkg: pandad/cluster, desc: *upward}
            - {pkg: pandad/group, desc: *upward}
            - {pkg: pandad/txn, desc: *upward}
            - {pkg: pandad/schema, desc: *upward}
            - {pkg: pandad/net, desc: *upward}
            - {pkg: pandad/broker, desc: *upward}
            - {pkg: pandad/cmd, desc: *upward}
        partition:
          files: ["${base-path}/partition/**"]
          deny:
            - {pkg: pandad/cluster, desc: *upward}
            - {pkg: pandad/group, desc: *upward}
            - {pkg: pandad/txn, desc: *upward}
            - {pkg: pandad/schema, desc: *upward}
            - {pkg: pandad/net, desc: *upward}
            - {pkg: pandad/broker, desc: *upward}
            - {pkg: pandad/cmd, desc: *upward}
        cluster:
          files: ["${base-path}/cluster/**"]
          deny:
            - {pkg: pandad/group, desc: *upward}
            - {pkg: pandad/txn, desc: *upward}
            - {pkg: pandad/schema, desc: *upward}
            - {pkg: pandad/net, desc: *upward}
            - {pkg: pandad/broker, desc: *upward}
            - {pkg: pandad/cmd, desc: *upward}
        group:
          files: ["${base-path}/group/**", "${base-path}/txn/**"]
          deny:
            - {pkg: pandad/schema, desc: *upward}
            - {pkg: pandad/net, desc: *upward}
            - {pkg: pandad/broker, desc: *upward}
            - {pkg: pandad/cmd, desc: *upward}
        schema:
          files: ["${base-path}/schema/**"]
          deny:
            - {pkg: pandad/net, desc: *upward}
            - {pkg: pandad/broker, desc: *upward}
            - {pkg: pandad/cmd, desc: *upward}
        net:
          files: ["${base-path}/net/**"]
          deny:
            - {pkg: pandad/broker, desc: *upward}
            - {pkg: pandad/cmd, desc: *upward}
        broker:
          files: ["${base-path}/broker/**"]
          deny:
            - {pkg: pandad/cmd, desc: *upward}
        test-support:
          files: ["!$test", "!${base-path}/tests/**", "!${base-path}/reactor/sim/**", "!**/*test/*.go"]
          deny:
            - {pkg: pandad/tests, desc: only tests import test support}
            - {pkg: pandad/reactor/sim, desc: only tests run on the simulator}
        # Findings that say "not on a shard" count only in the files that the
        # exclusions below leave.
        shard-code:
          deny:
            - {pkg: sync$, desc: "not on a shard: locks; send the owning shard a message"}
            - {pkg: golang.org/x/sync, desc: "not on a shard: locks and goroutines"}
            - {pkg: os, desc: "not on a shard: blocking IO; submit an operation to the reactor (io/fs has the errors)"}
            - {pkg: net$, desc: "not on a shard: blocking IO; submit an operation to the reactor (net/netip has addresses)"}
            - {pkg: net/http, desc: "not on a shard: blocking IO"}
            - {pkg: log, desc: "not on a shard: synchronous logging"}
            - {pkg: crypto/rand, desc: "not on a shard: global randomness breaks replay; use the reactor's source"}
            - {pkg: math/rand$, desc: "not on a shard: use the reactor's math/rand/v2 source"}

    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$
          pkg: ^time$
          msg: "not on a shard: use the reactor's clock and timers"
        - pattern: ^context\.With(Timeout|Deadline)
          pkg: ^context$
          msg: "not on a shard: use the reactor's timers"
        - pattern: ^rand\.(N$|Int|Uint|Float|Norm|Exp|Perm|Shuffle)
          pkg: ^math/rand/v2$
          msg: "not on a shard: global randomness breaks replay; use the reactor's source"
        - pattern: ^maps\.(All|Keys|Values)$
          pkg: ^maps$
          msg: "not on a shard: map order breaks replay; wrap it in slices.Sorted"
        - pattern: ^(fmt\.Print(f|ln)?|print(ln)?)$
          msg: "not on a shard: synchronous output"
        - pattern: ^(unix|syscall)\.(Open|Close$|Read|Write|Pread|Pwrite|Fsync|Fdatasync|Sync|Fallocate|Ftruncate|Rename|Unlink|Mkdir|Accept|Connect|Recv|Send|Poll$|Select|Nanosleep)
          msg: "not on a shard: blocking IO; submit an operation to the reactor"

    gocritic:
      enabled-checks: [ruleguard]
      settings:
        ruleguard:
          failOn: all
          rules: ${base-path}/scripts/lint/shard.go

    nolintlint:
      require-explanation: true
      require-specific: true

    revive:
      enable-default-rules: true
      rules:
        # A method that implements an interface keeps its parameters' names.
        - {name: unused-parameter, disabled: true}

  exclusions:
    presets: [std-error-handling]
    rules:
      - text: not on a shard
        path-except: ^((reactor|shard)/[^/]+\.go$|(storage|replica|partition|cluster|group|txn|net/(conn|kafka|rpc|wire))/)
      # Tests and their helper packages, and the two places where ordinary
      # goroutines meet the shards.
      - text: not on a shard
        path: (_test\.go|test/[^/]+\.go|^shard/(gateway[^/]*|threads)\.go)$
      - text: wrap it in slices\.Sorted
        source: slices\.Sorted(Func|StableFunc)?\(maps\.
