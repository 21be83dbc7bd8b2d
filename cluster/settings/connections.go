package settings

import (
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Connections holds the properties that say who may connect, and how they log in.
type Connections struct {
	Mechanisms       []string      // sasl.enabled.mechanisms
	MaxSession       time.Duration // connections.max.reauth.ms; 0 for no limit
	LoginTimeout     time.Duration // connection.login.timeout.ms
	FailedLoginDelay time.Duration // connection.failed.authentication.delay.ms
	ConnectionRate   float64       // max.connection.creation.rate; 0 for no limit

	perAddress int
	overrides  []string
}

// ConnectionsFrom returns how many an address may have open.
func (c *Connections) ConnectionsFrom(address netip.Addr) int {
	for _, override := range c.overrides {
		if ip, count, _ := parseOverride(override); ip == address {
			return count
		}
	}
	return c.perAddress
}

func parseOverride(text string) (ip netip.Addr, count int, ok bool) {
	host, number, _ := strings.CutLast(text, ":")
	ip, ipErr := netip.ParseAddr(strings.Trim(host, "[] "))
	count, countErr := strconv.Atoi(trim(number))
	return ip.Unmap(), count, ipErr == nil && countErr == nil && count >= 0
}

var addressAndCount = syntax{kmsg.ConfigTypeString, func(text string) (value, string) {
	if _, _, ok := parseOverride(text); !ok {
		return value{}, "Write IP:COUNT with commas between, as in 10.0.0.7:500; host names are not looked up"
	}
	return value{text: text}, ""
}}

// IsSuper reports whether a principal may do everything.
func (b *Broker) IsSuper(principal string) bool {
	return b.Superuser != nil && principal == "User:"+b.Superuser.Name || slices.Contains(b.SuperUsers, principal)
}

var mechanisms = []string{"SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN", "OAUTHBEARER"}

var connectionProperties = []definition[Broker]{
	property("connection.failed.authentication.delay.ms", intFrom(0), "100", func(b *Broker, v value) { b.FailedLoginDelay = v.millis() }),
	property("connection.login.timeout.ms", intFrom(1), "5000", func(b *Broker, v value) { b.LoginTimeout = v.millis() }),
	property("connections.max.reauth.ms", longFrom(0), "0", func(b *Broker, v value) { b.MaxSession = v.millis() }),
	property("max.connection.creation.rate", intFrom(1), maxInt, func(b *Broker, v value) {
		if b.ConnectionRate = float64(v.n); v.n == math.MaxInt32 {
			b.ConnectionRate = 0
		}
	}),
	property("max.connections.per.ip", intFrom(0), maxInt, func(b *Broker, v value) { b.perAddress = int(v.n) }),
	property("max.connections.per.ip.overrides", syntax{kmsg.ConfigTypeString, listOf(addressAndCount).read}, "", func(b *Broker, v value) { b.overrides = v.items }),
	property("sasl.enabled.mechanisms", listOf(oneOf(mechanisms...)), strings.Join(mechanisms, ","), func(b *Broker, v value) { b.Mechanisms = v.items }),
}
