// SPDX-License-Identifier: GPL-2.0-only
/*
 * relay COMMAND...: run it with sockets as its output and errors, copy those
 * to our own, and exit as it does. Given a terminal, programs add colours; given
 * a pipe, perf record writes its data there.
 */
#include <err.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

int main(int argc, char **argv)
{
	int pairs[2][2], status;
	struct pollfd fds[3];
	char buffer[4096];
	pid_t pid;

	for (int i = 0; i < 2; i++) {
		if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pairs[i]))
			err(125, "socketpair");
		fds[i] = (struct pollfd) { pairs[i][0], POLLIN };
	}

	pid = fork();
	if (pid < 0)
		err(125, "fork");
	if (!pid) {
		setsid();
		dup2(pairs[0][1], STDOUT_FILENO);
		dup2(pairs[1][1], STDERR_FILENO);
		execvp(argv[1], argv + 1);
		err(127, "%s", argv[1]);
	}
	fds[2] = (struct pollfd) { syscall(__NR_pidfd_open, pid, 0), POLLIN };

	/* Until it has ended and its output is through; not for its children. */
	while (poll(fds, 3, -1) > 0 && (fds[0].revents || fds[1].revents)) {
		if (fds[2].revents)
			kill(-pid, SIGKILL);
		for (int i = 0; i < 2; i++) {
			ssize_t length = recv(fds[i].fd, buffer, sizeof(buffer), MSG_DONTWAIT);

			if (length > 0 && write(STDOUT_FILENO + i, buffer, length) != length)
				err(125, "write");
		}
	}

	waitpid(pid, &status, 0);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
