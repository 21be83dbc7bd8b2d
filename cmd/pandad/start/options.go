package start

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/pflag"

	"pandad/broker"
	"pandad/cluster/settings"
	"pandad/cmd/pandad/keyvalue"
	"pandad/shard/host"
)

// options gathers a broker.Config. Flags, variables and the file share one set
// of keys, the names of the flags and of the broker properties, and one parser
// for each key.
type options struct {
	flags  *pflag.FlagSet
	config broker.Config
	file   string
	// notices tell the user what a Kafka file asked for in vain.
	notices []string
}

func newOptions(flags *pflag.FlagSet) *options {
	o := &options{flags: flags, config: broker.Config{Properties: map[string]string{}}}
	c := &o.config
	flags.SortFlags = false
	flags.StringVar(&c.DataDir, "data-dir", "", "keep the data in `DIR` (default $XDG_DATA_HOME/pandad)")
	flags.StringVar(&c.Host, "host", "127.0.0.1", "bind and advertise every listener on `ADDR`")
	flags.IntVar(&c.KafkaPort, "kafka-port", 9092, "`PORT` for Kafka clients; 0 picks a free one")
	flags.IntVar(&c.AdminPort, "admin-port", 9644, "`PORT` for admin HTTP; 0 picks a free one")
	c.Registry = broker.Registry{Serve: true, Port: broker.DefaultRegistryPort, Optional: true}
	flags.Func("registry-port", "`PORT` for the schema registry; 0 picks a free one, and off serves none (default 8081, if it is free)", func(text string) (err error) {
		if c.Registry = (broker.Registry{Serve: !strings.EqualFold(text, "off") && text != "false"}); c.Registry.Serve {
			if c.Registry.Port, err = strconv.Atoi(text); err != nil {
				return errors.New("write a port, or off")
			}
		}
		return nil
	})
	flags.StringVar(&c.AdvertisedAddr, "advertised-address", "", "tell clients to connect to `HOST[:PORT]` (default --host, or the host name for a wildcard)")
	o.list(&c.Listeners, "listener", "serve Kafka clients at `NAME=PROTOCOL://HOST:PORT[/ADVERTISED]` too; repeatable")
	o.list(&c.Seeds, "seeds", "form or join the cluster of the brokers at `A,B,C`, each HOST or HOST:PORT of its peer port")
	flags.IntVar(&c.PeerPort, "peer-port", broker.DefaultPeerPort, "`PORT` for the other brokers of the cluster")
	flags.StringVar(&c.Rack, "rack", "", "spread replicas over racks; this broker is in the one called `NAME`")
	o.addSecurity()
	flags.Func("cpus", "pin shards to the CPUs in `LIST`, such as 0-3,6 (default: all that affinity and quota allow)", func(list string) (err error) {
		c.CPUs, err = host.ParseCPUList(list)
		return err
	})
	flags.IntVar(&c.Shards, "shards", 0, "run `N` shards (default: one per CPU)")
	flags.Func("memory", "`SIZE` of all shards' buffers, such as 512MiB (default: half of what is allowed, up to 2GiB a shard)", func(text string) (err error) {
		c.Memory, err = parseSize(text)
		return err
	})
	flags.StringVar(&c.IO, "io", "auto", "`BACKEND`: auto, uring or epoll")
	flags.BoolVar(&c.Poll, "poll", false, "never sleep and touch all memory at the start: spends each shard's core on latency")
	flags.DurationVar(&c.StallThreshold, "stall-threshold", 0, "log a shard's stack when one loop turn takes longer than `TIME` (default "+broker.DefaultStallThreshold.String()+")")
	flags.Var(keyvalue.Flag(c.Properties), "set", "set a broker property by its Kafka name; repeatable")
	flags.StringVar(&o.file, "config", "", "read settings from `FILE`: YAML, or Kafka's server.properties")
	return o
}

func (o *options) addSecurity() {
	flags, c := o.flags, &o.config
	flags.StringVar(&c.Secrets, "secrets", "", "take the certificate, key, authority and superuser from a `DIR` that 'pandad secure' made")
	flags.StringVar(&c.TLSCert, "tls-cert", "", "speak TLS on every port, with the PEM certificate chain in `FILE`")
	flags.StringVar(&c.TLSKey, "tls-key", "", "`FILE` with its private key")
	flags.StringVar(&c.TLSCA, "tls-ca", "", "`FILE` with the authority that signs the other brokers' certificates")
	flags.StringVar(&c.ClientCA, "client-ca", "", "log clients in by certificates of the authority in `FILE`")
	flags.StringVar(&c.SuperuserFile, "superuser-file", "", "turn login on, with the NAME:PASSWORD in `FILE` as a superuser; or set "+superuserVariable)
	flags.StringVar(&c.OAuth.Keys, "oauth-keys", "", "accept OAUTHBEARER tokens signed by the key set at `FILE|URL`")
	flags.StringVar(&c.OAuth.Issuer, "oauth-issuer", "", "the `NAME` that a token must have as its issuer")
	flags.StringVar(&c.OAuth.Audience, "oauth-audience", "", "the `NAME` that a token must have in its audience")
	flags.StringVar(&c.OAuth.Claim, "oauth-claim", "", "the `CLAIM` that names a token's user (default sub)")
	flags.StringVar(&c.Protocol, "security", "", "`PROTOCOL` of the Kafka port: PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL (default: the safest that is set up)")
	flags.StringVar(&c.AuditLog, "audit-log", "", "append logins, denials and changes to `FILE` (default: standard error, once login is on)")
	o.list(&c.AdminHosts, "admin-hosts", "further `NAMES` under which an admin port without TLS answers")
	flags.BoolVar(&c.Insecure, "insecure", false, "allow listeners off loopback, though they do not authenticate")
}

// list adds a flag that takes items with commas between, and may be repeated.
func (o *options) list(into *[]string, name, usage string) {
	o.flags.Func(name, usage, func(list string) error {
		*into = append(*into, items(list)...)
		return nil
	})
}

// parseSize counts in powers of 1024 however the unit is spelt: 2g, 2GB, 2Gi or 2GiB.
func parseSize(text string) (int64, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if strings.HasSuffix(text, "i") {
		text += "b"
	}
	const absurd = 1 << 60 // also catches what an overflow saturates to
	bytes, err := units.RAMInBytes(text)
	if err != nil || bytes <= 0 || bytes > absurd {
		return 0, errors.New("write a size such as 512MiB or 4GiB")
	}
	return bytes, nil
}

// load fills in, after the flags are parsed, what they left open: first from
// the environment, then from the file.
func (o *options) load(environ []string) (broker.Config, error) {
	if err := o.loadEnvironment(environ); err != nil {
		return broker.Config{}, err
	}
	if o.file != "" {
		if err := o.loadFile(); err != nil {
			return broker.Config{}, fmt.Errorf("%s: %w", o.file, err)
		}
	}
	return o.config, nil
}

// keys lists what a variable or the file may set.
func (o *options) keys() []string {
	keys := settings.BrokerNames()
	o.flags.VisitAll(func(f *pflag.Flag) {
		if f.Name != "help" && f.Name != "set" {
			keys = append(keys, f.Name)
		}
	})
	return keys
}

// offer sets a key unless a stronger source has.
func (o *options) offer(key, value string) error {
	flag := o.flags.Lookup(key)
	if flag == nil {
		if _, given := o.config.Properties[key]; given {
			return nil
		}
		o.config.Properties[key] = value
		// The broker checks it too, but cannot say where it came from.
		return new(settings.Default()).Set(key, value)
	}
	if flag.Changed {
		return nil
	}
	flag.Changed = true
	if err := flag.Value.Set(strings.TrimSpace(value)); err != nil {
		return fmt.Errorf("invalid value %q for %s: %w", value, key, err)
	}
	return nil
}

// unknown words the refusal of a key or variable that is not among known.
func unknown(kind, name string, known []string) error {
	if nearest := settings.Nearest(name, known); nearest != "" {
		return fmt.Errorf("unknown %s %q: did you mean %s?", kind, name, nearest)
	}
	return fmt.Errorf("unknown %s %q: remove it; docs/configuration.md lists the settings", kind, name)
}
