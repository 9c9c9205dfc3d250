# Time glmnet on a problem that solvers.py saved, and answer as it does: Rscript glmnet.R FOLDER glmnet TOL
suppressMessages(library(glmnet))
arguments <- commandArgs(TRUE)
setwd(arguments[1])
meta <- jsonlite::fromJSON("meta.json")
n <- meta$shape[1]
d <- meta$shape[2]
doubles <- function(name) readBin(name, "double", file.size(name) / 8)
integers <- function(name) readBin(name, "integer", file.size(name) / 4)
X <- if (meta$sparse) {
  new("dgCMatrix", x = doubles("data"), i = integers("indices"), p = integers("indptr"), Dim = c(n, d))
} else {
  matrix(doubles("X"), n, d)
}
y <- doubles("y")
if (meta$family == "cox") y <- survival::Surv(y[1:n], y[n + 1:n])
lambdas <- doubles("lambdas")
solve <- function(lambdas) {
  glmnet(X, y, family = meta$family, lambda = lambdas, standardize = FALSE,
         type.gaussian = if (n > d) "covariance" else "naive",
         control = list(thresh = as.numeric(arguments[3]), maxit = 1e7))
}
invisible(solve(lambdas[1:3]))
times <- c()
while (length(times) < 15 && sum(times) < 2) {
  invisible(gc())
  start <- Sys.time()
  fit <- solve(lambdas)
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
entries <- summary(if (is.list(fit$beta)) do.call(rbind, fit$beta) else fit$beta)
writeBin(as.double(rbind(entries$j - 1, entries$i - 1, entries$x)), "coef")
writeBin(as.double(if (is.null(fit$a0)) 0 * fit$lambda else fit$a0), "intercepts")
cat(median(times), "\n")
