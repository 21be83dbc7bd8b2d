package raw

import (
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Patience bounds every wait, so that a hung broker fails a test with a
// message. No correct broker comes near it.
const Patience = 30 * time.Second

// Conn is a connection on which requests may be pipelined.
type Conn struct {
	net.Conn
	lastID  int32
	waiting []sent
}

type sent struct {
	req kmsg.Request
	id  int32
}

// Dial connects to a broker.
func Dial(addr string) (*Conn, error) {
	conn, err := net.DialTimeout("tcp", addr, Patience)
	if err != nil {
		return nil, err
	}
	return &Conn{Conn: conn}, nil
}

// Send writes the requests in one piece and does not wait for replies.
func (c *Conn) Send(reqs ...kmsg.Request) error {
	var frames []byte
	for _, req := range reqs {
		c.lastID++
		frames = AppendRequest(frames, req, c.lastID)
		if HasReply(req) {
			c.waiting = append(c.waiting, sent{req, c.lastID})
		}
	}
	return c.SendBytes(frames)
}

// SendBytes writes bytes that need not be a valid frame.
func (c *Conn) SendBytes(data []byte) error {
	if err := c.SetWriteDeadline(time.Now().Add(Patience)); err != nil {
		return err
	}
	_, err := c.Write(data)
	return err
}

// ReceiveFrame reads one frame without decoding it.
func (c *Conn) ReceiveFrame() ([]byte, error) {
	if err := c.SetReadDeadline(time.Now().Add(Patience)); err != nil {
		return nil, err
	}
	return ReadFrame(c, nil)
}

// Receive reads the reply to the oldest unanswered request. A reply to any
// other request is an error.
func (c *Conn) Receive() (kmsg.Response, error) {
	oldest := c.waiting[0]
	c.waiting = c.waiting[1:]
	var resp kmsg.Response
	frame, err := c.ReceiveFrame()
	if err == nil {
		resp, err = ParseResponse(frame, oldest.req, oldest.id)
	}
	if err != nil {
		return nil, fmt.Errorf("%s v%d: %w", kmsg.NameForKey(oldest.req.Key()), oldest.req.GetVersion(), err)
	}
	return resp, nil
}
