//! A one-node Slurm and a pueue of a stage's own. They end with the stage, like all that has its home folder.

use std::{net::TcpListener, process::Stdio};

use crate::{Stage, wait_for};

impl Stage {
    /// Starts `slurm` or `pueue`, with room for one job at a time.
    pub fn start_engine(&mut self, engine: &str) {
        let dir = self.home.with_file_name(engine).display().to_string();
        self.sh(&format!("mkdir -p {dir}/state {dir}/spool"));
        if engine == "pueue" {
            self.env.insert("XDG_RUNTIME_DIR".into(), dir);
            self.serve("pueued");
            return wait_for("pueue", || (self.run("pueue", &["status"]).code == 0).then_some(()));
        }
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").expect("a loopback port"));
        let [controller, node] = listeners.map(|listener| listener.local_addr().expect("an address").port());
        let (host, user) = (self.sh("hostname -s"), self.sh("id -un"));
        let config = format!(
            "ClusterName=test\nSlurmctldHost={host}(127.0.0.1)\nSlurmUser={user}\nSlurmdUser={user}\n\
             SlurmctldPort={controller}\nSlurmdPort={node}\nAuthInfo=socket={dir}/munge.sock\n\
             CommunicationParameters=NoCtldInAddrAny,NoInAddrAny\nSchedulerParameters=batch_sched_delay=0,sched_interval=1\n\
             ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\nReturnToService=2\n\
             StateSaveLocation={dir}/state\nSlurmdSpoolDir={dir}/spool\nSlurmctldPidFile={dir}/c.pid\nSlurmdPidFile={dir}/d.pid\n\
             NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 CPUs=1\nPartitionName=main Nodes=n1 Default=YES State=UP\n"
        );
        self.write(format!("{dir}/slurm.conf"), &config);
        self.env.insert("SLURM_CONF".into(), format!("{dir}/slurm.conf"));
        self.env.insert("PATH".into(), format!("{}:/usr/sbin", self.env["PATH"]));
        self.sh(&format!("umask 077; head -c 128 /dev/urandom > {dir}/key"));
        let files = ["pid", "log", "seed"].map(|name| format!("--{name}-file={dir}/munge.{name}")).join(" ");
        self.serve(&format!("munged -F -f --key-file={dir}/key --socket={dir}/munge.sock {files}"));
        wait_for("munge", || std::fs::exists(format!("{dir}/munge.sock")).ok()?.then_some(()));
        self.serve("slurmctld -D");
        self.serve("slurmd -D -N n1");
        wait_for("an idle node", || {
            (self.run("sinfo", &["-h", "-o", "%T"]).out.trim() == "idle").then_some(())
        });
    }

    /// Starts a server that lasts as long as the stage.
    pub fn serve(&self, line: &str) {
        let mut server = self.command("sh", &["-c", &format!("exec {line}")]);
        let server = server.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let mut server = server.expect("a shell");
        std::thread::spawn(move || server.wait());
    }
}
