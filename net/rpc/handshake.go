package rpc

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"go.uber.org/zap"

	"pandad/cluster"
	"pandad/net/conn"
	"pandad/net/tunnel"
	"pandad/reactor"
	"pandad/shard"
)

// Every connection opens with one exchange, after any TLS handshake. The asker names the versions that it speaks, and the other side answers in
// the highest that both do. Version 0 is a refusal, whose body is text. This layout never changes.
//
//	| "pandad" | lowest version: 2 | highest version: 2 | length: 4 | body |
const (
	magic      = "pandad"
	helloSize  = len(magic) + 8
	minVersion = 1
	maxVersion = 1

	maxQuestion = 64 << 20
	// questionPatience bounds the arrival of a question, and answerPatience the whole exchange.
	questionPatience = 2 * time.Second
	answerPatience   = 8 * time.Second
	// maxAskers bounds those in progress, of which one address may have half. Further connections are closed.
	maxAskers = 1024
)

type hello struct {
	lowest, highest uint16
	body            []byte
}

func (h *hello) encode() []byte {
	return kbin.AppendBytes(kbin.AppendUint16(kbin.AppendUint16([]byte(magic), h.lowest), h.highest), h.body)
}

// parseHello returns the size of the body that follows head.
func parseHello(head []byte) (h hello, size int, err error) {
	rest, ours := bytes.CutPrefix(head, []byte(magic))
	if !ours || len(head) != helloSize {
		return h, 0, errors.New("it does not speak pandad's peer protocol, or speaks TLS while this broker has no --secrets")
	}
	h.lowest, h.highest = binary.BigEndian.Uint16(rest), binary.BigEndian.Uint16(rest[2:])
	if size = int(binary.BigEndian.Uint32(rest[4:])); size > maxQuestion {
		return h, 0, fmt.Errorf("it claims %d bytes, and the limit is %d", size, maxQuestion)
	}
	return h, size, nil
}

// agree returns the version to speak.
func (h *hello) agree() (uint16, error) {
	if version := min(h.highest, maxVersion); version >= max(h.lowest, minVersion) {
		return version, nil
	}
	return 0, fmt.Errorf("the peer protocol versions %d to %d were offered, but only %d to %d are spoken here: upgrade the older broker",
		h.lowest, h.highest, minVersion, maxVersion)
}

// answer returns the body of a reply, unless that is a refusal.
func (h *hello) answer() ([]byte, error) {
	if h.highest == 0 {
		return nil, fmt.Errorf("it says: %.300q", h.body)
	}
	_, err := h.agree()
	return h.body, err
}

func readHello(read func(size int) ([]byte, error)) (hello, error) {
	head, err := read(helloSize)
	if err != nil {
		return hello{}, err
	}
	h, size, err := parseHello(head)
	if err == nil {
		h.body, err = read(size)
	}
	return h, err
}

// Ask makes the first exchange on a blocking connection, so it is not for a shard.
func Ask(c io.ReadWriter, question []byte) ([]byte, error) {
	if _, err := c.Write((&hello{minVersion, maxVersion, question}).encode()); err != nil {
		return nil, err
	}
	reply, err := readHello(func(size int) ([]byte, error) {
		data := make([]byte, size)
		_, err := io.ReadFull(c, data)
		return data, err
	})
	if err != nil {
		return nil, err
	}
	return reply.answer()
}

// socket is a connection during its first exchange.
type socket struct {
	*Server
	flow *reactor.Flow
	conn.Socket
	from     netip.Addr
	buffer   *reactor.Buffer
	deadline reactor.Timer
}

// awaitExchange runs exchange on fd, and closes that if it fails.
func (s *Server) awaitExchange(f *reactor.Flow, fd reactor.FD, exchange func(*socket) error) (conn.Socket, error) {
	k := &socket{Server: s, flow: f, FD: fd, buffer: s.shard.Memory.Scratch.Get(reactor.BlockSize)}
	k.deadline.Task = reactor.TaskFunc(func() {
		s.shard.Backend().ShutdownSocket(fd)
		f.Wake()
	})
	s.loose = append(s.loose, fd)
	err := exchange(k)
	if err == nil && !k.deadline.Armed() {
		err = io.ErrUnexpectedEOF
	}
	s.shard.Disarm(&k.deadline)
	if k.buffer.Release(); err != nil {
		s.close(k.Socket)
	}
	return k.Socket, err
}

// awaitTLS makes the handshake. first is what the other side has sent so far.
func (k *socket) awaitTLS(first []byte, session func() *tunnel.Session) error {
	err := k.conns.AwaitHandshake(k.flow, &conn.Handshake{Socket: &k.Socket, From: k.from, First: first, Wanted: k.deadline.Armed, Begin: session})
	if err != nil {
		return fmt.Errorf("the TLS handshake failed (all brokers need --secrets, or --tls-cert, from one authority): %w", err)
	}
	return nil
}

func (k *socket) awaitSome(most int) ([]byte, error) {
	room := k.buffer.Bytes()
	op := k.Await(k.shard, k.flow, reactor.Op{Kind: reactor.Recv, Buf: room[:min(len(room), most)]})
	if op.Err != nil || op.N == 0 {
		return nil, cmp.Or(op.Err, io.ErrUnexpectedEOF)
	}
	return room[:op.N], nil
}

func (k *socket) awaitBytes(size int) (data []byte, err error) {
	for len(data) < size && err == nil {
		var some []byte
		some, err = k.awaitSome(size - len(data))
		data = append(data, some...)
	}
	return data, err
}

func (k *socket) awaitHello() (hello, error) { return readHello(k.awaitBytes) }

func (k *socket) awaitSay(h hello) error {
	return k.AwaitSendAll(k.shard, k.flow, k.buffer, h.encode())
}

// awaitOpen connects and asks. Unless it fails, the caller closes the socket.
func (s *Server) awaitOpen(f *reactor.Flow, address string, question []byte, patience time.Duration) (opened conn.Socket, answer []byte, err error) {
	op := f.Await(reactor.Op{Kind: reactor.Connect, Path: address})
	if op.Err != nil {
		return opened, nil, op.Err
	}
	opened, err = s.awaitExchange(f, reactor.FD(op.N), func(k *socket) error {
		if s.shard.Arm(&k.deadline, patience); s.tls != nil {
			if err := k.awaitTLS(nil, func() *tunnel.Session { return tunnel.Client(s.tls.Dial(address)) }); err != nil {
				return err
			}
		}
		if err := k.awaitSay(hello{minVersion, maxVersion, question}); err != nil {
			return err
		}
		reply, err := k.awaitHello()
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("no answer, as from a port that is not a broker's --peer-port, or from a broker that has --secrets while this one has none: %w", err)
		}
		if err == nil {
			answer, err = reply.answer()
		}
		return err
	})
	return opened, answer, err
}

// AwaitAsk puts a question on a connection of its own.
func (s *Server) AwaitAsk(f *reactor.Flow, address string, question []byte) ([]byte, error) {
	k, answer, err := s.awaitOpen(f, address, question, answerPatience)
	if err == nil {
		s.close(k)
	}
	return answer, err
}

// Listen answers those who connect to the listening socket fd. It is for the first shard.
// onClient takes the connections on which other brokers will send Kafka requests.
func (s *Server) Listen(fd reactor.FD, onClient func(conn.Socket, netip.Addr)) *conn.Listener {
	s.onClient = onClient
	return conn.Accept(s.shard, fd, func(fd reactor.FD) (pause time.Duration) {
		from := s.shard.Backend().PeerAddress(fd)
		if len(s.loose) >= maxAskers+len(s.links) || s.askers[from] >= maxAskers/2 {
			s.shard.Backend().CloseSocket(fd)
			return 0
		}
		s.askers[from]++
		s.shard.Control.Go(func(f *reactor.Flow) {
			_, _ = s.awaitExchange(f, fd, func(k *socket) error { return k.awaitAnswer(from) })
			if s.askers[from]--; s.askers[from] == 0 {
				delete(s.askers, from)
			}
		})
		return 0
	})
}

var errAnswered = errors.New("the connection has served its purpose")

func (k *socket) awaitQuestion() (hello, error) {
	if k.tls != nil {
		first, err := k.awaitSome(reactor.BlockSize)
		if err == nil {
			err = k.awaitTLS(first, func() *tunnel.Session { return tunnel.Server(k.tls.Accept) })
		}
		if err != nil {
			return hello{}, err
		}
	}
	return k.awaitHello()
}

func (k *socket) awaitAnswer(address netip.Addr) error {
	k.from = address
	k.shard.Arm(&k.deadline, questionPatience)
	asked, err := k.awaitQuestion()
	if err != nil {
		k.conns.Complain("closing a connection to the peer port", address, err)
		return err
	}
	version, err := asked.agree()
	if err != nil {
		k.shard.Log.Warn("refusing a broker", zap.Error(err))
		return errors.Join(err, k.awaitSay(hello{body: []byte(err.Error())}))
	}
	k.shard.Arm(&k.deadline, answerPatience)
	answer, then := k.node.AwaitAnswer(k.flow, asked.body)
	if err := k.awaitSay(hello{version, version, answer}); err != nil || then == (cluster.Sequel{}) || !k.deadline.Armed() {
		return errAnswered
	}
	k.forget(k.FD)
	k.Release()
	if then.Client {
		k.onClient(k.Socket, address)
		return nil
	}
	from := then.Link
	receiver := k.all[from.Shard%len(k.all)]
	k.shard.Send(receiver.shard.ID, shard.MessageFunc(func() { receiver.adopt(k.Socket, address, *from) }), 0)
	return nil
}
