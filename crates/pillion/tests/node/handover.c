// A server that follows the hot-upgrade protocol. It answers HTTP with its image's /version, and
// passes its listening socket to its successor, so no connection is refused or dropped.

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static const struct sockaddr_un MEETING = {AF_UNIX, "/shared/handover"};

// Sends the socket if one is given, and receives one otherwise.
static int pass(int peer, int socket) {
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof socket)] = {0};
  char byte = 0;
  struct iovec data = {&byte, 1};
  struct msghdr message = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  struct cmsghdr *header = CMSG_FIRSTHDR(&message);
  if (socket >= 0) {
    *header = (struct cmsghdr){CMSG_LEN(sizeof socket), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &socket, sizeof socket);
    sendmsg(peer, &message, 0);
  } else if (recvmsg(peer, &message, 0) > 0) {
    memcpy(&socket, CMSG_DATA(header), sizeof socket);
  }
  return socket;
}

static int listen_on(const void *address, socklen_t size) {
  int listener = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);
  if (bind(listener, address, size) || listen(listener, 64)) exit(1);
  return listener;
}

static void answer(int client) {
  char request[1024], version[32] = {0};
  int file = open("/version", O_RDONLY);
  if (read(file, version, sizeof version - 1) > 0 && read(client, request, sizeof request) > 0)
    dprintf(client, "HTTP/1.0 200 OK\r\n\r\n%s\n", version);
  close(file);
  close(client);
}

int main(void) {
  signal(SIGTERM, _exit);
  long version = atol(getenv("SIDECARSET_VERSION")), alt = atol(getenv("SIDECARSET_VERSION_ALT"));
  if (version < alt) return pause();

  int port;
  if (alt == 0) {
    struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(8080)};
    port = listen_on(&any, sizeof any);
  } else {
    int predecessor = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(predecessor, (const void *)&MEETING, sizeof MEETING)) return 1;
    port = pass(predecessor, -1);
  }
  unlink(MEETING.sun_path);
  struct pollfd waiting[] = {{port, POLLIN, 0}, {listen_on(&MEETING, sizeof MEETING), POLLIN, 0}};
  // The postStart hook waits for this.
  close(creat("/tmp/serving", 0644));
  while (poll(waiting, 2, -1) > 0 && !waiting[1].revents) answer(accept(port, NULL, NULL));
  pass(accept(waiting[1].fd, NULL, NULL), port);
  close(port);
  return pause();
}
