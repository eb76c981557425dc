// The first process of a pod. It holds the pod's namespaces, and collects the orphans of a pod
// whose containers share their process IDs. It is C because there is one for every pod, and Go's
// runtime would cost each of them a megabyte and five threads.
#include <signal.h>
#include <stddef.h>
#include <sys/wait.h>

int main(void)
{
	sigset_t awaited;
	sigemptyset(&awaited);
	sigaddset(&awaited, SIGCHLD);
	sigaddset(&awaited, SIGINT);
	sigaddset(&awaited, SIGTERM);
	sigprocmask(SIG_BLOCK, &awaited, NULL);

	int received;
	while (sigwait(&awaited, &received) == 0 && received == SIGCHLD) {
		while (waitpid(-1, NULL, WNOHANG) > 0) {
		}
	}
	return 0;
}
