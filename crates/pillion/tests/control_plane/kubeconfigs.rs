//! Each kubeconfig is given to kubectl and to `pillion status`, and both must agree.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::thread;

use serde_json::{Value, json};
use testkit::binaries::Binaries;
use testkit::{ControlPlane, Output};

use crate::install;
use crate::support::*;

/// Nothing listens there.
const DEAD_PROXY: &str = "http://127.0.0.1:1";

fn kubeconfig(cluster: &ControlPlane, server: &Value, user: &Value) -> String {
    let mut entry = json!({"server": format!("https://{}", cluster.address()), "certificate-authority": "ca.crt", "tls-server-name": "127.0.0.1"});
    json_patch::merge(&mut entry, server);
    let context = json!({"name": "a", "context": {"cluster": "a", "user": "a", "namespace": ""}});
    json!({"apiVersion": "v1", "kind": "Config", "current-context": "a", "contexts": [context], "clusters": [{"name": "a", "cluster": entry}], "users": [{"name": "a", "user": user}]}).to_string()
}

/// Runs kubectl, or else Pillion, with the file `tried.yaml`.
fn run(cluster: &ControlPlane, is_kubectl: bool, variables: &[(&str, &str)]) -> Output {
    let mut command =
        Command::new(if is_kubectl { Binaries::obtain().unwrap().kubectl } else { PILLION.into() });
    command.args(if is_kubectl { &["get", "--raw=/api"][..] } else { &["status"] });
    command.env_clear().env("HOME", cluster.path("")).env("KUBECONFIG", cluster.path("tried.yaml"));
    Output::of(command.envs(variables.iter().copied()), b"").unwrap()
}

#[track_caller]
fn assert_agree(cluster: &ControlPlane, text: &str, variables: &[(&str, &str)], works: bool) {
    fs::write(cluster.path("tried.yaml"), text).unwrap();
    for is_kubectl in [true, false] {
        let output = run(cluster, is_kubectl, variables);
        assert_eq!(
            output.succeeded(),
            works,
            "kubectl: {is_kubectl}; {variables:?}: {}",
            output.stderr
        );
    }
}

/// Hands `answer` the head and the body of each request.
fn listen(mut answer: impl FnMut(&str, &str, TcpStream) + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for stream in listener.incoming() {
            let (mut reader, mut head, mut body) =
                (BufReader::new(stream.unwrap()), String::new(), String::new());
            while reader.read_line(&mut head).unwrap() > 2 {}
            let length = head
                .to_lowercase()
                .lines()
                .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            reader.by_ref().take(length.unwrap_or(0)).read_to_string(&mut body).unwrap();
            answer(&head, &body, reader.into_inner());
        }
    });
    address
}

fn proxy_to(target: SocketAddr) -> SocketAddr {
    listen(move |_, _, mut client| {
        let server = TcpStream::connect(target).unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        for (from, to) in [(&client, &server), (&server, &client)] {
            let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to));
        }
    })
}

#[test]
fn what_works_with_kubectl_works() {
    let mut cluster = ControlPlane::start().unwrap();
    let user = old_certificate(&mut cluster);
    let server = install(&cluster, &cluster.kubeconfig(), &[]);
    let proxy = proxy_to(cluster.address()).to_string();
    assert_agree(&cluster, &kubeconfig(&cluster, &json!({}), &user), &[], true);
    let far = json!({"server": "https://api.example.test", "proxy-url": format!("http://{proxy}")});
    assert_agree(&cluster, &kubeconfig(&cluster, &far, &user), &[("NO_PROXY", "*")], true);

    let user = json!({"token": cluster.client().1, "client-key": "", "username": ""});
    proxies(&cluster, &user, &proxy);
    merged_files(&cluster, &user);
    token_files_and_plugins(&cluster);
    oidc(&cluster);
    drop(server);
}

/// Returns the kubeconfig's user, whose certificate has X.509 version 1.
fn old_certificate(cluster: &mut ControlPlane) -> Value {
    let openssl = |args: &str| {
        Output::of(Command::new("openssl").args(args.split(' ')).current_dir(cluster.path("")), b"")
            .unwrap()
            .text()
    };
    let new = "req -x509 -newkey rsa:2048 -nodes";
    openssl(&format!("{new} -subj /CN=ca -keyout own-ca.key -out own-ca.crt")).unwrap();
    let own = format!(
        "{new} -config /dev/null -subj /CN=a/O=system:masters -CA own-ca.crt -CAkey own-ca.key -keyout a.key -out a.crt"
    );
    // Only newer versions of OpenSSL need this flag, and know it.
    openssl(&format!("{own} -x509v1")).or_else(|_| openssl(&own)).unwrap();
    assert_holds(&openssl("x509 -in a.crt -text").unwrap(), "Version: 1");
    cluster.trust_clients_of(&cluster.path("own-ca.crt")).unwrap();
    json!({"client-certificate": "a.crt", "client-key": "a.key"})
}

fn proxies(cluster: &ControlPlane, user: &Value, proxy: &str) {
    let at = |server: &str| kubeconfig(cluster, &json!({"server": server}), user);
    assert_agree(
        cluster,
        &at(&format!("https://{}", cluster.address())),
        &[("HTTPS_PROXY", DEAD_PROXY)],
        true,
    );
    assert_agree(
        cluster,
        &at("https://api.example.test"),
        &[("https_proxy", proxy), ("NO_PROXY", "ample.test,")],
        true,
    );
    // Linux takes this address for its own, and Go does not count it as loopback.
    let own = format!("0.0.0.0:{}", cluster.address().port());
    for (no_proxy, works) in
        [(&*own, true), ("a, 0.0.0.0/8,", true), ("0.0.0.0:1", false), ("", false)]
    {
        let variables = [("HTTPS_PROXY", DEAD_PROXY), ("NO_PROXY", no_proxy)];
        assert_agree(cluster, &at(&format!("https://{own}")), &variables, works);
    }
}

fn merged_files(cluster: &ControlPlane, user: &Value) {
    let paths = ["absent.yaml", "first.yaml", "tried.yaml"]
        .map(|name| cluster.path(name).display().to_string());
    for (first, works) in [
        ("", true),
        (
            "current-context: \"\"\nclusters: null\ncontexts: [{name: b, context: {}}]\npreferences: {}\n",
            true,
        ),
        ("current-context: b\n", false),
        ("users: [{name: a, user: {token: wrong}}]\n", false),
    ] {
        fs::write(&paths[1], first).unwrap();
        assert_agree(
            cluster,
            &kubeconfig(cluster, &json!({}), user),
            &[("KUBECONFIG", &paths.join(":"))],
            works,
        );
    }
}

fn token_files_and_plugins(cluster: &ControlPlane) {
    let (token, of) = (cluster.client().1, |user| kubeconfig(cluster, &json!({}), &user));
    for end in ["", "\r\n"] {
        fs::write(cluster.path("token"), format!("{token}{end}")).unwrap();
        assert_agree(cluster, &of(json!({"tokenFile": "token", "token": "stale"})), &[], true);
    }
    let version = "client.authentication.k8s.io/v1";
    let plugin = |command: &str, script: &str| {
        let answer =
            json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}});
        let args = ["-c", &format!("echo '{answer}'; {script}")];
        of(
            json!({"exec": {"apiVersion": version, "command": command, "args": args, "interactiveMode": "Never", "installHint": "Install it."}}),
        )
    };
    assert_agree(cluster, &plugin("/bin/sh", r#"echo >>"$HOME/runs""#), &[], true);
    assert_eq!(fs::read_to_string(cluster.path("runs")).unwrap(), "\n\n");
    for (command, said) in [
        ("/bin/sh", "exit status: 1: log in"),
        ("/absent", "\"/absent\": No such file or directory (os error 2). Install it."),
    ] {
        assert_agree(cluster, &plugin(command, "echo log in >&2; exit 1"), &[], false);
        let error = run(cluster, false, &[]).stderr;
        assert!(error.contains(said) && !error.contains(&token), "{error}");
    }
}

/// The provider accepts each refresh token once, and the API server accepts the token that it gives.
fn oidc(cluster: &ControlPlane) {
    cluster.run("create clusterrolebinding own --clusterrole=cluster-admin --serviceaccount=default:default").unwrap();
    let (token, mut issued) = (cluster.run("create token default").unwrap(), 0);
    let provider = listen(move |head, body, mut client| {
        let (status, answer) = if head.starts_with("GET /dex/.well-known/openid-configuration") {
            (
                200,
                json!({"token_endpoint": format!("http://{}/dex/token", client.local_addr().unwrap())}),
            )
        } else if body.contains(&format!("refresh_token=r{issued}"))
            && body.contains("client_secret=s%26t")
        {
            issued += 1;
            (
                200,
                json!({"access_token": "a", "id_token": token.trim(), "refresh_token": format!("r{issued}")}),
            )
        } else {
            (400, json!({"error": "invalid_grant"}))
        };
        write!(client, "HTTP/1.1 {status} \r\nContent-Type: application/json\r\nConnection: close\r\n\r\n{answer}").unwrap();
    });
    let expired = |refresh: &str| {
        let config = json!({"idp-issuer-url": format!("http://{provider}/dex"), "client-id": "k", "client-secret": "s&t", "id-token": "e30.eyJleHAiOjF9.e30", "refresh-token": refresh});
        kubeconfig(
            cluster,
            &json!({}),
            &json!({"auth-provider": {"name": "oidc", "config": config}}),
        )
    };
    for (is_kubectl, used, next) in [(true, "r0", "r1"), (false, "r1", "r2")] {
        fs::write(cluster.path("tried.yaml"), expired(used)).unwrap();
        for is_kubectl in [is_kubectl, true, false] {
            run(cluster, is_kubectl, &[]).text().unwrap();
        }
        let stored = parse(&fs::read_to_string(cluster.path("tried.yaml")).unwrap()).remove(0);
        assert_eq!(stored["users"][0]["user"]["auth-provider"]["config"]["refresh-token"], next);
    }
    assert_agree(cluster, &expired("r0"), &[], false);
    assert_holds(&run(cluster, false, &[]).stderr, "invalid_grant");
}
