package broker

import (
	"errors"
	"net"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

func mustListen(t *testing.T, c Config) listeners {
	t.Helper()
	r := mustResolve(t, c, fourCPUs)
	l, err := r.listen()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		unix.Close(l.kafka[0].fd)
		l.admin.Close()
	})
	return l
}

func TestListenHandsOverAnAcceptingSocket(t *testing.T) {
	l := mustListen(t, Config{})
	if l.kafka[0].advertisedPort != l.kafka[0].kafkaPort {
		t.Errorf("advertises port %d, listens on %d", l.kafka[0].advertisedPort, l.kafka[0].kafkaPort)
	}
	if flags, err := unix.FcntlInt(uintptr(l.kafka[0].fd), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC == 0 {
		t.Errorf("descriptor flags = %#x, %v", flags, err)
	}
	if _, _, err := unix.Accept(l.kafka[0].fd); !errors.Is(err, unix.EAGAIN) {
		t.Errorf("Accept without a client = %v", err)
	}
	client, err := net.Dial("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(l.kafka[0].kafkaPort)))
	if err != nil {
		t.Fatal(err)
	}
	client.Close()
}

func TestListenKeepsTheAdvertisedPort(t *testing.T) {
	if l := mustListen(t, Config{AdvertisedAddr: "kafka:19092"}); l.kafka[0].advertisedPort != 19092 {
		t.Errorf("advertises port %d", l.kafka[0].advertisedPort)
	}
}

func TestListenNamesThePortInUse(t *testing.T) {
	port := mustListen(t, Config{}).kafka[0].kafkaPort
	for flag, c := range map[string]Config{"--kafka-port": {KafkaPort: port}, "--admin-port": {AdminPort: port}} {
		r := mustResolve(t, c, fourCPUs)
		_, err := r.listen()
		wantOneLine(t, err, "port "+strconv.Itoa(port), "in use", flag)
	}
}
